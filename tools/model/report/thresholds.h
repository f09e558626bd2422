// Every threshold that decides a finding or a verdict, with its reason. After changing one, run the accuracy
// benchmarks.
#pragma once

#include <array>
#include <cstdint>

#include "nccl_skew/time.h"

namespace nccl_skew::threshold {

// ---- All findings
// The chance of a false finding in a healthy job, for each family of tests.
inline constexpr double kFalseAlarmChance = 1e-3;
// A smaller excess is within the stamps' own scatter, and a finding has to clear that.
inline constexpr Nanos kSmallestExcess = 8 * kMicrosecond;
inline constexpr Nanos kSmallestFinding = kSmallestExcess * 7 / 4;
// Healthy GPUs differ by 1 or 2%, so work that is longer by less than the first is no fault.
inline constexpr double kOrdinarySpread = 0.03;
inline constexpr double kSurelyOrdinary = 0.02;
// A node is not worth draining for a smaller share of the run.
inline constexpr double kWorthDraining = 0.01;
// The count of a fault's occurrences that bursts met is this many standard errors from its share in 1 case of 20.
inline constexpr double kSamplingSigmas = 2;
// A pause between bursts is told of from this length, or when such pauses take kWorthDraining of the run.
inline constexpr Nanos kNotablePause = 1 * kSecond;
// A server is often idle for a shorter time, and between bursts that looks like a hang.
inline constexpr Nanos kIdleOrHung = 10 * kSecond;
// Fewer collectives cannot tell a habit from chance.
inline constexpr std::uint64_t kEnoughToJudge = 20;

// ---- The graph
// A queued kernel starts within this of the previous one's end.
inline constexpr Nanos kLaunchGap = 30 * kMicrosecond;
// A longer gap, up to the first, is its start too if the lane was busy for so many times as long before it.
inline constexpr Nanos kLongestLaunchGap = 250 * kMicrosecond;
inline constexpr Nanos kStoodPerGap = 64;

// ---- Outliers
// Twice can be chance, and a rate must be a multiple of the others' to be more than a heavier tail.
inline constexpr double kFewestRecurrences = 3;
inline constexpr double kTimesAsOften = 3;
// Peers that exceed a size more often than this times their median rate may be faulty too, and are capped.
inline constexpr double kSoundRate = 1.5;
// Healthy devices differ a little and always the same way. A finding is this many times the spread of the faster half.
inline constexpr double kHealthySpreads = 5;
// A finding is at least this many times its peers' 90th percentile. Links have heavier tails than work has.
inline constexpr double kHeadroom = 1.5;
inline constexpr double kLinkHeadroom = 3;
// Once is enough for a stall this long, and this many times any other member's longest.
inline constexpr Nanos kSmallestGross = 5 * kMillisecond;
inline constexpr Nanos kGrossFactor = 8;
// A second mode lies well above the body of the noise, and holds several times what the valley below it does.
inline constexpr Nanos kModeOverBody = 6;
inline constexpr Nanos kSmallestMode = 3 * kSmallestExcess;
inline constexpr double kModeOverValley = 3;

// ---- Late ranks
// Fewer steps tell their own variance too badly to average over.
inline constexpr std::uint64_t kFewestSteps = 8;
// At least this share of healthy GPUs is taken to be as slow as kSurelyOrdinary allows.
inline constexpr double kNearTheLimit = 0.1;
// A rank shares its batches with its group if its steps' variance is this many times smaller within that. Of two
// groups, one's batch exceeds the other's by up to so many of a typical rank's standard deviations.
inline constexpr double kSharedSwing = 4;
inline constexpr double kSwingSigmas = 4.5;
// Logging in every step costs less than this share of the run. A dearer stall of rank 0 is a finding.
inline constexpr double kDearestLogging = 0.05;
// Rank 0's chores are regular if most gaps are near the period, or near twice it, as when a checkpoint takes a turn.
inline constexpr std::size_t kFewestGaps = 4;
inline constexpr double kShortestGap = 0.85;
inline constexpr double kLongestGap = 1.25;
inline constexpr double kDoubleGap = 2.1;
inline constexpr double kDoubleGapSlack = 0.3;
// A host's ranks share a fault if their sizes are within this factor of their median.
inline constexpr Nanos kAlikeOnHost = 2;
// Lateness that moves about is a habit only after this many separate moments.
inline constexpr std::size_t kFewestMoments = 6;
// Stages differ a little in any pipeline. One stands out from this share, and this much for each piece of work.
inline constexpr double kSlowStage = 0.1;
inline constexpr double kSmallestStageExcess = 1.5 * kSmallestExcess;
// Longer work is no finding if others waited for less than this part of it, as when a rank set out early.
inline constexpr double kWaitedFor = 0.1;
// Where holes are not seen, a rank that passes on this many times the wait that it causes may be a victim.
inline constexpr int kMostlyRelayed = 4;

// ---- Late hosts
// A host's own jitter is larger than any smaller excess.
inline constexpr Nanos kShortestStall = 200 * kMicrosecond;
// A cause has to explain this share of the lateness. A wait for a CPU lengthens whatever the thread was doing, so from
// the second share it goes before a collection or a loader. The job's own code is named only if no cause reaches the
// third.
inline constexpr double kExplains = 0.45;
inline constexpr double kMostlyQueued = 0.7;
inline constexpr double kExplainsLittle = 0.3;
// A wait for a CPU is the quota's doing if the cgroup was throttled for this share of it.
inline constexpr double kThrottledShare = 0.4;

// ---- Groups' roles
// Tensor parallelism has compute wait for several collectives in every layer. Data parallelism hides its own under
// compute, or has only a few in a step.
inline constexpr double kBlocking = 0.75;
inline constexpr double kOverlapped = 0.5;
inline constexpr double kFewestLayerCollectives = 8;
inline constexpr double kMostStepCollectives = 4;

// ---- Network
// On a quiet fabric, hosts' scheduling makes one link's rare delays a third longer than another's.
inline constexpr double kWiderNoise = 2;
// A link is steadily slow, and not jittery, if this share of its slow messages add about the same.
inline constexpr double kSteadyShare = 0.8;
// A delay too small to tell in one message shows in the median of many. It counts from this share of the message's
// time, and from what two more switches on the way would add.
inline constexpr double kSlightDelayShare = 0.25;
inline constexpr Nanos kSlightestDelay = 2 * kMicrosecond;
// Links that are slow more often than the first coincide by chance. Others share a path if most slow moments fall
// within a part of the time between two operations.
inline constexpr double kRarelySlow = 0.6;
inline constexpr double kSameMoment = 0.7;
inline constexpr double kMostMoments = 0.75;
// A whole kernel's time varies with the compute beside it, so only an excess of this share of the run counts.
inline constexpr double kSlowKernelsShare = 0.01;
// Where links were measured and none stands out, all may have slowed. Only so gross a case is told from noise.
inline constexpr double kSlowFabricShare = 0.05;
inline constexpr Nanos kSmallestSlowFabric = 200 * kMicrosecond;

// ---- Switch ports
// A port is in trouble beyond this many times what the job's busy ports usually show, and this share of its own worst.
inline constexpr double kAboveOtherPorts = 4;
inline constexpr double kShareOfWorstDepth = 0.25;
inline constexpr double kShareOfWorstCount = 0.05;
// A few packets wait in any queue.
inline constexpr double kShallowestQueue = 32 << 10;
// A shallower one counts if it stands, with this share of its peak on average, and holds each packet this long.
inline constexpr double kStandingDepth = 0.25;
inline constexpr double kShortestQueueing = 5.0 * kMicrosecond;
// A link's delay may be this many times more or less than that: the first packet of a message finds the queue at its
// shortest, a port's queues share its rate, and its scheduler adds some.
inline constexpr double kQueueingSlack = 4;
// A smaller share of a sound message's time is not worth an operator's.
inline constexpr double kNotableDelay = 0.05;
// Errors that never cease explain a link only from so many, and at this rate for a byte.
inline constexpr double kFewestErrors = 10;
inline constexpr double kLowestErrorRate = 1e-10;
// Times with and without a port's trouble are compared from so many bins of each. A link that is a finding already must
// differ by the first number of standard errors. Any other needs the second, and to be so much slower.
inline constexpr std::size_t kFewestBins = 3;
inline constexpr double kAgreement = 2.5;
inline constexpr double kAgreementAlone = 5;
inline constexpr double kSlowerAlone = 1.25;
// Failing that, the trouble and the link's slowness must share this much of their time. That scores less than any
// rival.
inline constexpr double kMostOfTheTime = 0.6;
inline constexpr double kUntimedScore = 1.5;
// Another port is as good an explanation at this share of the best one's score, unless its queue is so much shorter.
inline constexpr double kRivalScore = 0.7;
inline constexpr double kLesserQueue = 1.0 / 3;
// Headers and acknowledgements add this much to the job's bytes.
inline constexpr double kWireOverhead = 1.05;
// A neighbour is noisy from this share of a port's bytes, and is there at all from that.
inline constexpr double kNoisyShare = 0.35;
inline constexpr double kForeignShare = 0.08;
// Flows collide when their port carries this many times what another would have had to.
inline constexpr double kImbalance = 1.3;
// A queue is filled by bursts if its mean is under this share of its peak.
inline constexpr double kBurstyDepth = 0.5;
// A switch's clock is wrong if by it this share of the job's bytes cannot have passed. Another time is taken if the two
// then correlate so well.
inline constexpr double kImpossibleShare = 0.03;
inline constexpr double kTrafficMatch = 0.8;
// Marks reach a queue if this share of the marked bytes leaves the default one.
inline constexpr double kMarkedShare = 0.5;

// ---- Rebinding
// A move is judged by so long a time before and after it. It stays if messages then take this share of their time.
inline constexpr Nanos kMoveJudged = 2 * kSecond;
inline constexpr double kMoveGain = 0.8;
// A link is given up after so many moves in vain. With two paths, all miss once in 256 times.
inline constexpr int kMostMoves = 8;

// ---- Clocks
// NTP keeps two hosts about this close, so that is no fault. From the second, an offset is one whatever the others do.
inline constexpr double kOrdinaryNtp = 2 * kMillisecond;
inline constexpr double kBeyondNtp = 2.5 * kOrdinaryNtp;
// A clock stands out at this many times the usual offset. The fewer the hosts, the likelier it is that they agree by
// chance, so the factor is higher for fewer than 4, 8 and 16.
inline constexpr double kClockStandsOut = 5;
inline constexpr std::array<double, 4> kClockFactors{500, 50, 20, 8};
// An offset that causality does not prove must be this many times the estimate's doubt. Evidence that contradicts
// itself can suggest only a gross error.
inline constexpr double kDoubts = 4;
inline constexpr Nanos kGrossClockError = kSecond;
// A later acknowledgement is that of a sender which is slow to notice, and its delay would be the estimate's error.
inline constexpr double kLongestAck = 50 * kMicrosecond;
// One sighting may be a bad fit at a segment's end.
inline constexpr int kFewestSightings = 2;
// An offset this near to 37 s is TAI against UTC.
inline constexpr Nanos kLeapSlack = 50 * kMillisecond;
// Daemons step a system clock by less than this in ordinary running.
inline constexpr Nanos kOrdinaryStep = kMillisecond;

// ---- Hangs
// An operation hangs after this many times the job's own longest one, within limits. Below the longest timeout a hang
// may still be a checkpoint.
inline constexpr Nanos kTimeoutFactor = 3;
inline constexpr Nanos kShortestTimeout = 1500 * kMillisecond;
inline constexpr Nanos kLongestTimeout = 60 * kSecond;
// A living process has a heartbeat every 0.4 s.
inline constexpr Nanos kSilence = 1200 * kMillisecond;
// A process that outlives the start of a hang by this much did not cause it by ending. It may be a watchdog's victim.
inline constexpr Nanos kGrace = 2 * kSecond;
// One rank may lag by this much when all are stopped from outside.
inline constexpr Nanos kAbortLag = 100 * kMillisecond;

// ---- Hardware
// A busy GPU meets its power cap. That is throttling only so far below its own best clock, and the job's usual one.
inline constexpr double kSlowedClock = 0.85;
inline constexpr double kBelowUsualClock = 0.9;
// Without an episode, a GPU's mean clock is quoted below this share of the usual.
inline constexpr double kLowMeanClock = 0.95;
// Congestion counters move in any busy fabric, so only this many times the median host's rise is quoted.
inline constexpr double kCongestionStandsOut = 3;
// Samples are a second apart, and what causes a hang may come well before it.
inline constexpr Nanos kSampleSlack = 2 * kSecond;
inline constexpr Nanos kBeforeHang = 10 * kSecond;

// ---- Baselines and coverage
// Runs of one job differ by less than this share of a step.
inline constexpr double kLeastStepChange = 0.02;
// A finding and a rise in step time that begin within this many steps are one event.
inline constexpr double kOnsetSteps = 3;
// Start-up is quiet in any job. After it, a job whose ranks use NCCL less than this each second talks some other way.
inline constexpr Nanos kShortestSilence = 10 * kSecond;
inline constexpr double kFewestCalls = 0.1;
inline constexpr double kFewestBytes = 1e6;

// ---- Prices
// A replay keeps each transfer as long as it was, though that depends a little on who came last.
inline constexpr double kModelError = 0.15;
// How long a transfer would take on a sound network is an estimate besides.
inline constexpr double kNetworkError = 0.25;
// A healthy GPU's percent or two can gather at one kernel, but makes no stall this long.
inline constexpr Nanos kShortestGpuStall = 5 * kMillisecond;
// A host that waits for its GPU is late by some of that too.
inline constexpr Nanos kShortestHostStall = 1 * kMillisecond;
// Causality usually proves a clock error this large. One that it does not, and is within this many times a slow link's
// delay, is that link's doing.
inline constexpr Nanos kUsuallyProven = 100 * kMicrosecond;
inline constexpr Nanos kShiftByNetwork = 20;

// ---- Live findings
// One ends when it has not recurred for this long, or for this many of its own intervals.
inline constexpr Nanos kQuiet = 5 * kSecond;
inline constexpr Nanos kQuietIntervals = 3;
// A doubtful one begins only once it has been in every report for this long. Half will do for a costly one that has
// lasted that long.
inline constexpr Nanos kProbation = 20 * kSecond;
// A short segment cannot tell less than these from its own fit of the clocks, or from ranks leaving a checkpoint.
inline constexpr Nanos kSlightJitter = kMillisecond;
inline constexpr Nanos kSlightStall = 250 * kMillisecond;
// An early price is rough, so it ends the doubt only where this share of its lower bound would.
inline constexpr double kTrustInPrice = 0.2;
// Until steps are known, one long batch looks like a slow GPU, unless it is this many times the job's unevenness.
inline constexpr Nanos kSettling = 10 * kSecond;
inline constexpr double kAboveUnevenness = 10;
// A longer look often takes back a finding with fewer slow transfers, or a smaller share of its time.
inline constexpr std::uint64_t kFewestSlowTransfers = 8;
inline constexpr double kDoubtfulShare = 0.04;

// ---- Health
// What is over a limit follows a host or link only if it is this many times the usual. Otherwise it is the cluster's.
inline constexpr double kHostStandsOut = 4;
// A link with fewer messages is unknown. With fewer than the second, its 99th percentile is one stray message.
inline constexpr std::uint64_t kFewestMessages = 20;
inline constexpr std::uint64_t kMessagesForTail = 300;

// So many hosts with one kind of fault share a cause, and none of them is excluded for it. A small cluster may lose
// two.
inline constexpr double kMostDrained = 0.1;
inline constexpr std::size_t kFewDrained = 2;

// ---- Across jobs
inline constexpr Nanos kHistoryWeighed = kSecond * 3600 * 24 * 90;
// A part is judged by this many of its last jobs.
inline constexpr std::size_t kRecentJobs = 20;
// The chance that some sound part of the cluster is at fault that often by coincidence: from one job on, to name it,
// and from any of its last jobs on, to drain it.
inline constexpr double kSuspicion = 0.1;
inline constexpr double kCoincidence = 0.01;
// A GPU that is measured this much slower than its twins counts against itself, even if the job lost nothing by it.
inline constexpr double kPlainlySlow = 0.05;
// Until a user's jobs show otherwise, one GPU in a thousand is at fault in them. That counts for ten.
inline constexpr double kPriorRate = 0.001;
inline constexpr double kPriorWeight = 10;
// One user's code may repeat itself, so it takes one job more than several users' do.
inline constexpr std::size_t kFewestFaultyJobs = 2;
// A fault has gone when it would have had less than this chance to stay away for so long.
inline constexpr double kGoneChance = 0.02;
// A fault follows a rank number, or a user, in this share of their jobs.
inline constexpr double kFollowsCode = 0.5;
// After a repair, this many clean jobs clear a host, and one fault does not if a sound host has less than this chance
// of it.
inline constexpr std::uint32_t kProbationJobs = 3;
inline constexpr double kRelapseChance = 0.05;
// A GPU is getting worse if most pairs of its last jobs are in rising order, and it has lost this much.
inline constexpr double kSlownessError = 0.005;
inline constexpr std::size_t kFewestForTrend = 4;
inline constexpr std::size_t kMostForTrend = 8;
inline constexpr double kRisingPairs = 0.8;
inline constexpr double kWorseBy = 0.015;

// ---- Attestation
// A breach begins after so many readings, or more while a daemon starts, and ends after so many without it.
inline constexpr int kReadingsToBegin = 3;
inline constexpr int kReadingsToStart = 8;
inline constexpr int kReadingsToEnd = 5;
// A forecast of holdover is this share of the worst that the past would have given, since the future may be worse.
inline constexpr double kHoldoverShare = 0.5;
inline constexpr std::size_t kFewestForHoldover = 120;

// ---- Time daemons' logs
// A servo has settled after this many samples in a row within this factor of its later 95th percentile.
inline constexpr std::size_t kCalmSamples = 5;
inline constexpr double kCalmLevel = 1.5;
// A servo is at its limit if it repeats so large a correction this often, and the offset stays.
inline constexpr std::size_t kPinnedSamples = 5;
inline constexpr float kLowestServoLimit = 100'000;
inline constexpr Nanos kPinnedOffset = 10 * kMicrosecond;
// Samples are missing after this many usual intervals.
inline constexpr double kGapIntervals = 5;
// A jump is a step beyond this many times the spread of its neighbours' slopes, plus what a free crystal does.
inline constexpr double kStepSpreads = 8;
inline constexpr double kFreeSlope = 2e-6;
// No real path to a time source is longer.
inline constexpr double kLongestPath = 250 * kMillisecond;
// Two daemons may steer one clock for this long while one takes over.
inline constexpr Nanos kHandOver = 30 * kSecond;

}  // namespace nccl_skew::threshold
