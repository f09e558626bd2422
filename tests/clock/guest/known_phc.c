// SPDX-License-Identifier: GPL-2.0 OR MIT
// Three PTP clocks for a test guest. Each reads offset_ns + raw + raw * drift_ppb / 1e9, and each lacks one more of the
// ways to be read. Writing offset_ns through sysfs steps them.
#include <linux/module.h>
#include <linux/ptp_clock_kernel.h>
#include <linux/timekeeping.h>

static long offset_ns;
static long drift_ppb;
module_param(offset_ns, long, 0644);
module_param(drift_ppb, long, 0444);

static s64 phc_at(s64 raw) { return offset_ns + raw + raw * drift_ppb / NSEC_PER_SEC; }

static int read_plainly(struct ptp_clock_info* info, struct timespec64* time) {
  *time = ns_to_timespec64(phc_at(ktime_get_raw_ns()));
  return 0;
}

static int read_bracketed(struct ptp_clock_info* info, struct timespec64* time, struct ptp_system_timestamp* bracket) {
  ptp_read_system_prets(bracket);
  read_plainly(info, time);
  ptp_read_system_postts(bracket);
  return 0;
}

static int read_crosswise(struct ptp_clock_info* info, struct system_device_crosststamp* stamp) {
  struct system_time_snapshot now;

  ktime_get_snapshot(&now);
  stamp->device = phc_at(now.raw);
  stamp->sys_realtime = now.real;
  stamp->sys_monoraw = now.raw;
  return 0;
}

static int refuse_time(struct ptp_clock_info* info, const struct timespec64* time) { return -EOPNOTSUPP; }

static struct ptp_clock_info infos[] = {
    {.name = "known_precise", .gettimex64 = read_bracketed, .getcrosststamp = read_crosswise},
    {.name = "known_extended", .gettimex64 = read_bracketed},
    {.name = "known_basic", .gettime64 = read_plainly},
};

// It has no exit: the guest powers off.
static int __init add_clocks(void) {
  size_t i;

  for (i = 0; i < ARRAY_SIZE(infos); ++i) {
    infos[i].owner = THIS_MODULE;
    infos[i].settime64 = refuse_time;
    if (IS_ERR_OR_NULL(ptp_clock_register(&infos[i], NULL))) return -ENODEV;
  }
  return 0;
}

module_init(add_clocks);
MODULE_DESCRIPTION("PTP clocks with a known offset and drift");
MODULE_LICENSE("Dual MIT/GPL");
