// Wakes for a word that processes may map at different addresses. Its object stands for all words at one offset in a
// page, so the waiters, who gave Waiting::address, are told apart by what their processes have mapped there.
#pragma once

#include "runtime/core/api.h"

namespace rankle::runtime {

// Wakes up to `most` of the word's waiters that have one of these interests. Returns how many.
uint32_t wake_at_shared_word(ObjectId object, const void* word, uint32_t most, uint64_t interests = ~uint64_t{0});

// Makes up to `most` of them wait for another word instead.
uint32_t move_from_shared_word(ObjectId object, const void* word, uint32_t most, ObjectId new_object,
                               const void* new_word);

}  // namespace rankle::runtime
