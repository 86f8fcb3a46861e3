// NCCL's side of a call. Each class is made before the real call; unless it is confirmed after, it is taken back.
#pragma once

#include "watch/recorder/call.h"

namespace rankle::watch {

// Asks NCCL for the rank and size of a communicator that is ready for use.
bool describe_communicator(Ring& ring, Caller caller, const void* handle, int32_t& rank, int32_t& size);

class Initialisation {
 public:
  // From a unique id, which all ranks share.
  Initialisation(Call& call, std::string_view unique_id, int rank, int size);
  // From a parent. Those of its ranks that give the same `colour` end up together. Rank and size are asked for later.
  Initialisation(Call& call, const void* parent, uint64_t colour, bool joins);
  Initialisation(const Initialisation&) = delete;
  Initialisation& operator=(const Initialisation&) = delete;
  ~Initialisation();

  // A communicator that does not block may get its handle later: it is then null here.
  void confirm(const void* handle, bool ready);

 private:
  CommunicatorRecord* record_ = nullptr;
  Call& call_;
};

void add_local_communicators(Call& call, const void* const* handles, int count, const int* devices);

struct Arguments {
  uint64_t count;
  int type;
  int reduction = kNoReduction;
  int peer = -1;  // Or the root.
};

class Issue {
 public:
  Issue(Call& call, const void* handle, const void* stream, Arguments arguments);
  Issue(const Issue&) = delete;
  Issue& operator=(const Issue&) = delete;
  ~Issue();

  void confirm() { ticket_ = 0; }

 private:
  Call& call_;
  CommunicatorRecord* record_ = nullptr;
  uint32_t* transfers_ = nullptr;
  Ticket ticket_ = 0;
  bool counted_ = false;
};

void start_group(Call& call);
void end_group(Call& call);
void ended_group(Call& call);

void waits_for_communicator(Call& call, const void* handle, bool drains);
void closed_communicator(Call& call, const void* handle);

}  // namespace rankle::watch
