//! The command line.

mod cluster;
mod offline;
mod policy;
mod serve;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{NAME, report::Terminal, text::printable};

/// Names the controllers that hot-loop, fight over fields or recreate objects, and holds them to a budget.
#[derive(Parser)]
#[command(name = NAME, version, max_term_width = 100, after_help = "Exit status: 0 on success; 1 for findings under lint or --fail-on-findings; 2 for bad usage or input.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Serve>),
    /// List a cluster's findings, the costliest cause first
    Findings(cluster::Findings),
    /// Show one finding in full, with what to do about it
    Explain(cluster::Explain),
    /// Find loops in recorded reviews or audit logs
    Replay(offline::Replay),
    /// Find fights in manifests before they are applied
    Lint(offline::Lint),
    /// Write, check and tune a policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

const FOUND: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let is_plugin =
        std::env::args_os().next().is_some_and(|program| program.to_string_lossy().ends_with("kubectl-churnguard"));
    let definition = Arguments::command().bin_name(if is_plugin { "kubectl churnguard" } else { NAME });
    let arguments = Arguments::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match arguments.command {
        Command::Serve(serve) => serve.run(),
        Command::Findings(findings) => findings.run(),
        Command::Explain(explain) => explain.run(),
        Command::Replay(replay) => replay.run(),
        Command::Lint(lint) => lint.run(),
        Command::Policy(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), NAME, &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| match error.downcast_ref::<ReaderLeft>() {
        Some(ReaderLeft) => ExitCode::SUCCESS,
        None => {
            complain("error", &error.to_string());
            BAD_INPUT.into()
        }
    })
}

/// Standard output was closed, as by `head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
struct ReaderLeft;

/// A closed pipe is no error, and does not change the exit status.
fn print(text: &str) -> anyhow::Result<()> {
    print_or_stop(text).or_else(|error| if error.is::<ReaderLeft>() { Ok(()) } else { Err(error) })
}

fn print_or_stop(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ReaderLeft.into(),
        _ => anyhow::anyhow!("cannot write the output: {error}"),
    })
}

fn complain(level: &str, message: &str) {
    _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}

fn rendered(render: impl FnOnce(&mut Terminal)) -> String {
    let is_off = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let mut terminal = Terminal::new(io::stdout().is_terminal() && !is_off);
    render(&mut terminal);
    terminal.finish()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
