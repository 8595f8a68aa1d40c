//! The files that several commands read: policies, recordings and logs.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    policy::{MAX_POLICY_BYTES, Policy},
    source::{self, Input},
};

pub fn load_policy(path: &Path) -> anyhow::Result<Policy> {
    let bytes = read_policy(path).map_err(|error| anyhow!("cannot read the policy {}: {error}", name_of(path)))?;
    Policy::parse(&bytes).map_err(|mistake| anyhow!("{}: {mistake}", name_of(path)))
}

/// Reads just past the size limit, so that parsing can name it.
pub fn read_policy(path: &Path) -> io::Result<Vec<u8>> {
    let (input, mut bytes): (Box<dyn Read>, _) =
        (if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) }, Vec::new());
    input.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The bar draws only on a terminal.
pub fn replay(inputs: &[Input], policy: &Policy) -> anyhow::Result<source::Replay> {
    let progress = ProgressBar::new(inputs.iter().map(|input| input.size).sum())
        .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}, {eta} left")?);
    let replay = source::replay(inputs, policy, &progress);
    progress.finish_and_clear();
    Ok(replay?)
}
