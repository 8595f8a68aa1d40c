//! `findings` and `explain`, which read ChurnFindings through the user's kubeconfig.

use std::{path::PathBuf, process::ExitCode};

use anyhow::bail;
use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;

use super::{
    input::load_report,
    output::{Format, complain, print, print_or_stop, rendered},
    target::Target,
};
use crate::{
    cluster::{
        discovery::Discovery,
        reader::{Reader, Transition},
    },
    finding::{Finding, State},
    pattern::Pattern,
    policy::Severity,
    product::NAME,
    report::{self, Report},
    write::Selection,
};

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    target: Target,
    /// Only these patterns
    #[arg(long, value_delimiter = ',')]
    pattern: Vec<Pattern>,
    /// Only findings with this text in a writer's user, field manager or pod
    #[arg(long)]
    writer: Option<String>,
    /// Only findings of this severity or above: low, medium or high
    #[arg(long, value_name = "SEVERITY", default_value = "low")]
    min_severity: Severity,
    /// Only findings in this state
    #[arg(long, value_enum, default_value_t)]
    state: StateFilter,
    /// Keep running, and print a line for each change
    #[arg(short, long)]
    watch: bool,
    /// Where churnguard is installed, for telling whether it is running
    #[arg(long, value_name = "NAMESPACE", default_value = NAME)]
    install_namespace: String,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum StateFilter {
    #[default]
    All,
    Open,
    Resolved,
}

#[derive(Args)]
pub struct Explain {
    /// A finding's id, or its object as kind/name
    id: String,
    /// Read a log, a recording or a report saved with -o json, instead of the cluster
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl List {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.watch && !matches!(self.output, Format::Table | Format::Json) {
            bail!("--watch prints a table or JSON lines; drop -o, or use -o json");
        }
        let (login, namespace) = self.target.connect().await?;
        let reader = Reader(login);
        let mut findings = reader.findings(namespace.as_deref()).await?;
        let unfiltered = findings.len();
        findings.retain(|finding| self.wants(finding));
        let mut report = Report::new(findings, Timestamp::now().into());
        if report.findings.is_empty() || self.output == Format::Html {
            let reason = match &namespace {
                _ if !report.findings.is_empty() => String::new(),
                _ if unfiltered > 0 => format!("The filters hide {unfiltered}. "),
                Some(namespace) => format!("That is in namespace {namespace}; -A reads all. "),
                None => String::new(),
            };
            report.pulse = Some(reason);
            reader.add_pulse(&self.install_namespace, &mut report).await;
        }
        if !self.watch {
            return print(&self.output.render(&report)).map(|()| ExitCode::SUCCESS);
        }
        report.pulse.iter().for_each(|pulse| complain("note", &format!("No findings yet. {pulse}")));
        // Whoever watches the open findings wants to see them end.
        let has_ended = |transition, finding: &Finding| {
            transition == Transition::Resolved && self.wants(&Finding { state: State::Open, ..finding.clone() })
        };
        let show = |transition: Transition, finding: &Finding| match self.output {
            _ if !(self.wants(finding) || has_ended(transition, finding)) => Ok(()),
            Format::Json => {
                print_or_stop(&report::json(&serde_json::json!({"change": transition, "finding": finding}), false))
            }
            _ => print_or_stop(&rendered(|out| report::table::change(transition.as_str(), finding, out))),
        };
        reader
            .watch(namespace.as_deref(), show, |problem| complain("warning", problem))
            .await
            .map(|()| ExitCode::SUCCESS)
    }

    fn wants(&self, finding: &Finding) -> bool {
        let mut names = finding
            .writers
            .iter()
            .flat_map(|entry| [Some(&entry.writer.user), entry.writer.manager.as_ref(), entry.writer.pod.as_ref()])
            .flatten();
        (self.pattern.is_empty() || self.pattern.contains(&finding.pattern))
            && finding.severity >= self.min_severity
            && self.writer.as_ref().is_none_or(|writer| names.any(|name| name.contains(writer)))
            && (self.state == StateFilter::All || (self.state == StateFilter::Open) == (finding.state == State::Open))
    }
}

impl Explain {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (all, selection) = match &self.from {
            Some(path) => (load_report(path)?, self.selection()),
            None => self.read_cluster()?,
        };
        let is_in_scope = |finding: &&Finding| self.from.is_none() || self.is_in_scope(finding);
        let named: Vec<_> =
            all.findings.iter().filter(is_in_scope).filter(|finding| self.names(finding, selection.as_ref())).collect();
        // For an object, its causes say it all.
        let chosen: Vec<_> = named
            .iter()
            .copied()
            .filter(|finding| !named.iter().any(|other| finding.caused_by.as_ref() == Some(&other.id)))
            .collect();
        if chosen.is_empty() {
            let lister = self.from.as_ref().map_or("findings -A".into(), |path| format!("replay {}", path.display()));
            bail!("no finding is named {} or is about it; `{NAME} {lister}` lists them", self.id);
        }
        print(&match self.output {
            Format::Table => chosen
                .iter()
                .map(|finding| rendered(|out| report::explain(finding, &all.findings, out)))
                .collect::<Vec<_>>()
                .join("\n"),
            format => format.render(&Report::new(chosen.into_iter().cloned().collect(), all.as_of)),
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// The findings, and the object as the cluster spells it.
    #[tokio::main(flavor = "current_thread")]
    async fn read_cluster(&self) -> anyhow::Result<(Report, Option<Selection>)> {
        let (login, namespace) = self.target.connect().await?;
        let mut selection = self.selection();
        if let Some(selection) = &mut selection {
            selection.kind = Discovery::of(&login).await?.find(selection)?.qualified();
        }
        let reader = Reader(login);
        let mut found = reader.findings(namespace.as_deref()).await;
        let has_it = |found: &Result<Vec<Finding>, _>| {
            found.iter().flatten().any(|finding| self.names(finding, selection.as_ref()))
        };
        // An id from an alert or a refusal comes without its namespace.
        if !has_it(&found) && namespace.is_some() {
            let everywhere = reader
                .findings(None)
                .await
                .map(|all| all.into_iter().filter(|finding| self.is_in_scope(finding)).collect());
            found = if has_it(&everywhere) { everywhere } else { found };
        }
        Ok((Report::new(found?, Timestamp::now().into()), selection))
    }

    fn selection(&self) -> Option<Selection> {
        self.id
            .parse()
            .ok()
            .filter(|selection: &Selection| selection.name.is_some() && !selection.kind.starts_with("churnfinding"))
    }

    fn is_in_scope(&self, Finding { object, spans_namespaces, .. }: &Finding) -> bool {
        self.target
            .namespace
            .as_ref()
            .is_none_or(|asked| object.namespace.is_empty() || *spans_namespaces || object.namespace == asked)
    }

    fn names(&self, Finding { id, object, .. }: &Finding, selection: Option<&Selection>) -> bool {
        match selection {
            Some(selection) => selection.picks_object(&object.group, &object.resource, &object.kind, &object.name),
            None => self.id.rsplit('/').next() == Some(id),
        }
    }
}
