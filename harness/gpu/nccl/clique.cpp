#include "gpu/nccl/clique.h"

#include <algorithm>

namespace rankle::gpu::nccl {
namespace {

constexpr uint64_t kCallsShownBefore = 5;
constexpr uint64_t kCallsShownAfter = 2;

Topic party_topic(const Part& part, std::string_view what, uint32_t party) {
  return subtopic(subtopic(part.channel->topic, what, part.sequence), "party", party);
}

const Call& call_at(const Channel::Party& party, uint64_t sequence) {
  return party.calls[sequence - party.calls.front().sequence];
}

void note_calls(const Channel& channel, uint64_t sequence) {
  world::Journal& journal = platform::journal();
  for (const Channel::Party& party : channel.parties) {
    for (const Call& call : party.calls) {
      if (call.sequence + kCallsShownBefore < sequence || call.sequence > sequence + kCallsShownAfter) continue;
      journal.add(world::Note{.kind = world::NoteKind::kRankOperation,
                              .flag = call.sequence == sequence,
                              .rank = party.rank,
                              .number = static_cast<int64_t>(call.sequence),
                              .text = journal.intern(describe(call.signature)),
                              .stack = call.stack});
    }
  }
}

[[noreturn]] void report_mismatch(const Clique& clique, const Part& part, const char* what) {
  const Channel& channel = *part.channel;
  const Channel::Party& first = channel.parties[std::min(part.party, part.exchange->first_party)];
  const Channel::Party& second = channel.parties[std::max(part.party, part.exchange->first_party)];
  const Call& a = call_at(first, part.sequence);
  const Call& b = call_at(second, part.sequence);
  note_calls(channel, part.sequence);
  const std::string place = a.signature.is_transfer() ? text("send ", part.sequence, " between them on")
                                                      : text("collective ", part.sequence, " of");
  platform::report(
      trace::FindingKind::kCollectiveMismatch,
      text("ranks ", first.rank, " and ", second.rank, " disagree on the ", what, " of ", place, " communicator ",
           clique.number, ": ", describe(a.signature), " against ", describe(b.signature)),
      trace::mix(0, a.site) + trace::mix(0, b.site));
}

Clique& make_clique(uint64_t id, int size) {
  Clique& clique = *make_in_shared_memory<Clique>();
  clique.id = id;
  clique.number = ++shared().cliques;
  clique.topic = subtopic(kNoTopic, "communicator", id);
  clique.members.resize(size);
  clique.collectives.topic = subtopic(clique.topic, "collectives");
  for (int rank = 0; rank < size; ++rank) clique.collectives.parties.push_back({rank});
  clique.second_algorithm.topic = subtopic(clique.topic, "second algorithm");
  clique.second_algorithm.parties = clique.collectives.parties;
  return clique;
}

}  // namespace

Clique& join(uint64_t id, int size, int rank, int gpu) {
  Clique*& forming = shared().forming[id];
  if (forming == nullptr) forming = &make_clique(id, size);
  Clique& clique = *forming;
  const auto shares_gpu = [&](const Member& member) { return member.gpu == gpu; };
  if (size != clique.size() || clique.members[rank].process != kNone) {
    platform::touch(clique.topic, Access::kWrite);
    clique.misused = true;
    clique.joined = clique.size();
  } else {
    clique.misused |= std::any_of(clique.members.begin(), clique.members.end(), shares_gpu);
    clique.members[rank].process = platform::process_id();
    clique.members[rank].gpu = gpu;
    ++clique.joined;
    publish({&clique.collectives, static_cast<uint32_t>(rank)}, "joined");
  }
  platform::note_progress();
  if (clique.joined == clique.size()) {
    const auto is_remote = [](const Member& member) { return member.process != platform::process_id(); };
    clique.spans_processes = std::any_of(clique.members.begin(), clique.members.end(), is_remote);
    shared().forming.erase(id);
    wake_parties(clique, clique.collectives);
  }
  return clique;
}

Part route(Clique& clique, int rank, const Signature& signature) {
  if (!signature.is_transfer()) return {&clique.collectives, static_cast<uint32_t>(rank)};
  const bool sends = signature.kind == Kind::kSend;
  const int sender = sends ? rank : signature.root;
  const int receiver = sends ? signature.root : rank;
  const uint64_t pair = static_cast<uint64_t>(sender) << 32 | static_cast<uint32_t>(receiver);
  Channel& channel = clique.transfers[pair];
  if (channel.parties.empty()) {
    channel.topic = subtopic(clique.topic, "transfers", pair);
    channel.parties = {{sender}, {receiver}};
  }
  return {&channel, sends ? 0U : 1U};
}

void match(Clique& clique, Part& part, const Signature& signature, const Origin& origin) {
  Channel& channel = *part.channel;
  Channel::Party& party = channel.parties[part.party];
  const size_t half = party.calls.size() / 2;
  if (half > 0 && party.calls[half].sequence + kCallsShownBefore <= channel.matched) {
    party.calls.erase(party.calls.begin(), party.calls.begin() + static_cast<ptrdiff_t>(half));
  }
  part.sequence = ++party.issued;
  party.calls.push_back({signature, part.sequence, origin.site, origin.stack});

  Exchange& exchange = channel.open[part.sequence];
  part.exchange = &exchange;
  if (exchange.issued++ == 0) exchange.first_party = part.party;
  const Call& first = call_at(channel.parties[exchange.first_party], part.sequence);
  if (const char* what = difference(first.signature, signature)) report_mismatch(clique, part, what);
  if (exchange.issued == channel.parties.size()) channel.matched = part.sequence;
}

void publish(const Part& part, std::string_view what) { platform::enable(party_topic(part, what, part.party)); }

void follow_all(const Part& part, std::string_view what) {
  if (!platform::searches_exhaustively()) return;
  for (uint32_t party = 0; party < part.channel->parties.size(); ++party) {
    platform::follow(party_topic(part, what, party));
  }
}

void wake(Member& member) {
  for (const ActorId sleeper : member.sleepers) platform::wake(sleeper);
  member.sleepers.clear();
}

void wake_parties(Clique& clique, const Channel& channel) {
  for (const Channel::Party& party : channel.parties) wake(clique.members[party.rank]);
}

}  // namespace rankle::gpu::nccl
