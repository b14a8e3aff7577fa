//! What a process holds, and whether that stays flat.

use std::fs;

use tickwire::time::Instant;
use tickwire::{Error, Result};

use crate::{Plan, SPARE_DESCRIPTORS};

/// The unit of times in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// The growth that is put down to the allocator: this share, and this many MiB.
const SLACK: (f64, f64) = (0.05, 4.0);

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) descriptors: u64,
    pub(crate) mebibytes: f64,
    cpu_seconds: f64,
    at: Instant,
}

impl Usage {
    pub(crate) fn of(process: u32) -> Result<Self> {
        let number = |text: Option<&str>| text.unwrap_or("").parse::<f64>().map_err(Error::other);
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let resident = status.split_whitespace().skip_while(|word| *word != "VmRSS:").nth(1);
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        // The time in user and in system mode are the 12th and 13th fields after the name.
        let mut times = stat.rsplit(')').next().unwrap_or("").split_whitespace().skip(11);
        Ok(Self {
            descriptors: fs::read_dir(format!("/proc/{process}/fd"))?.count() as u64,
            mebibytes: number(resident)? / 1024.0,
            cpu_seconds: (number(times.next())? + number(times.next())?) / TICKS_PER_SECOND,
            at: Instant::now(),
        })
    }
}

/// Compares the last third of the samples with the first, and sums them up.
pub(crate) fn judge(samples: &[Usage], plan: Plan) -> Result<String> {
    let peak = |part: &[Usage]| part.iter().map(|usage| usage.mebibytes).fold(0.0, f64::max);
    let third = samples.len() / 3;
    let (early, late) = (peak(&samples[..third]), peak(&samples[samples.len() - third..]));
    if late > early * (1.0 + SLACK.0) + SLACK.1 {
        return Err(Error::other(format!("memory grew from {early:.1} to {late:.1} MiB")));
    }
    let mut descriptors: Vec<_> = samples.iter().map(|usage| usage.descriptors).collect();
    descriptors.sort_unstable();
    let (fewest, most) = (descriptors[0], descriptors[descriptors.len() - 1]);
    if most > plan.connections + SPARE_DESCRIPTORS || most < plan.fewest_held() {
        let message = format!("up to {most} descriptors for {} connections", plan.connections);
        return Err(Error::other(message));
    }
    let (first, last) = (samples[0], samples[samples.len() - 1]);
    let cores = (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at).as_secs_f64();
    Ok(format!(
        "{fewest} to {most} descriptors; at most {early:.1} MiB in the first third and {late:.1} MiB \
         in the last; {cores:.2} of a core"
    ))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn growth_in_memory_or_descriptors_fails_the_soak() {
        let plan = Plan { length: Duration::from_secs(6), connections: 1000, tls_percent: 100 };
        let verdict = |more_descriptors: u64, more_memory: f64| {
            let sample = |step: u32| Usage {
                descriptors: 1000 + more_descriptors * u64::from(step),
                mebibytes: 50.0 + more_memory * f64::from(step),
                cpu_seconds: 0.0,
                at: Instant::ORIGIN + Duration::from_secs(step.into()),
            };
            judge(&(0..6).map(sample).collect::<Vec<_>>(), plan).err().map(|e| e.to_string())
        };
        assert_eq!(verdict(0, 0.1), None);
        assert_eq!(verdict(0, 2.0).unwrap(), "memory grew from 52.0 to 60.0 MiB");
        assert_eq!(verdict(200, 0.0).unwrap(), "up to 2000 descriptors for 1000 connections");
    }
}
