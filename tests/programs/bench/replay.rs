//! `replay` on large audit logs in time order.

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Command,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::{ToSpan, civil::date};

use crate::{
    harness::{
        churnguard,
        process::{Process, scratch},
    },
    load, pinned, quantile,
};

const SMALL: usize = 100_000_000;

pub struct Finished {
    pub log: String,
    /// In MiB.
    pub peak: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
}

/// Runs the command on one core.
pub fn to_its_end(command: &Command) -> Finished {
    let (started, mut peak, mut process) = (Instant::now(), 0f64, Process::start(&mut pinned(0, command)));
    // Until it is reaped, an ended process has a status file without memory lines.
    while let memory @ 0.001.. = process.memory("VmHWM") {
        peak = memory;
        std::thread::sleep(Duration::from_millis(5));
    }
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), process.cpu_seconds());
    assert!(process.end(0).success(), "{}", process.log());
    Finished { log: process.log(), peak, seconds, cpu_seconds }
}

pub fn run() {
    let cases =
        ["rollouts", "cronjob", "autoscaling", "daemonset-template-fight", "hpa-versus-gitops", "leader-annotation"];
    let renamed = |(number, case): (usize, &&str)| {
        load::recorded(&format!("{case}.audit.log"))
            .into_iter()
            .map(move |line| line.replace(load::SLOT, &format!("{}{number}", load::SLOT)))
    };
    let mut lines: Vec<_> = cases.iter().enumerate().flat_map(renamed).collect();
    lines.sort_by_cached_key(|line| line.split("\"stageTimestamp\"").nth(1).unwrap()[..30].to_owned());
    let day = lines.join("\n") + "\n";

    let measure = |bytes: usize| {
        let (path, days) = (scratch("audit.log"), bytes.div_ceil(day.len()));
        let mut file = BufWriter::new(File::create(&path).unwrap());
        for number in 0..days {
            let text = day
                .replace("2026-12-25", &(date(2027, 1, 1) + (number as i64).days()).to_string())
                .replace(load::SLOT, &format!("load-{number:08}"));
            file.write_all(text.as_bytes()).unwrap();
        }
        file.into_inner().unwrap().sync_all().unwrap();
        let Finished { log, peak, seconds, .. } = to_its_end(churnguard().arg("replay").arg(&path));
        let megabytes = (days * day.len()) as f64 / 1e6;
        assert!(log.contains("fight-api"));
        println!("{megabytes:5.0} MB in {seconds:5.2} s: {:.0} MB/s, peak {peak:.0} MiB", megabytes / seconds);
        if let Some(baseline) = std::env::var_os("BASELINE").filter(|_| bytes == SMALL) {
            let time = |command: &mut Command| to_its_end(command.arg("replay").arg(&path)).cpu_seconds;
            let ratios = (0..7).map(|_| time(&mut churnguard()) / time(&mut Command::new(&baseline)));
            println!("         ×{:.2} the CPU time of the baseline", quantile(ratios, 0.5));
        }
        std::fs::remove_file(path).unwrap();
        (megabytes, seconds)
    };
    let (small, large) = (measure(SMALL), measure(10 * SMALL));
    println!("×{:.1} the input took ×{:.1} the time", large.0 / small.0, large.1 / small.1);
}
