//! `findings` and `explain`, which read ChurnFindings through the user's kubeconfig.

use std::{path::PathBuf, process::ExitCode};

use anyhow::bail;
use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;

use super::output::{Format, complain, print, print_or_stop, rendered};
use crate::{
    cluster::reader::{Reader, Transition},
    finding::{Finding, State},
    pattern::Pattern,
    policy::Severity,
    product::NAME,
    report::{self, Report},
};

const SHORT_NAMES: [(&str, &str); 14] = [
    ("cj", "cronjobs"),
    ("cm", "configmaps"),
    ("crd", "customresourcedefinitions"),
    ("deploy", "deployments"),
    ("ds", "daemonsets"),
    ("ep", "endpoints"),
    ("hpa", "horizontalpodautoscalers"),
    ("ing", "ingresses"),
    ("ns", "namespaces"),
    ("po", "pods"),
    ("rs", "replicasets"),
    ("sa", "serviceaccounts"),
    ("sts", "statefulsets"),
    ("svc", "services"),
];

#[derive(Args)]
struct Target {
    /// The namespace to read [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Read every namespace. Loops on cluster-scoped objects, or over several namespaces, are kept in churnguard's
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
}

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
    #[command(flatten)]
    target: Target,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Target {
    /// The reader, and the namespace unless all are wanted.
    async fn connect(&self) -> anyhow::Result<(Reader, Option<String>)> {
        let reader = Reader::connect(self.kubeconfig.as_deref(), self.context.clone()).await?;
        let namespace =
            (!self.all_namespaces).then(|| self.namespace.clone().unwrap_or_else(|| reader.default_namespace().into()));
        Ok((reader, namespace))
    }
}

impl List {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.watch && !matches!(self.output, Format::Table | Format::Json) {
            bail!("--watch prints a table or JSON lines; drop -o, or use -o json");
        }
        let (reader, namespace) = self.target.connect().await?;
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
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (reader, namespace) = self.target.connect().await?;
        let mut found = reader.findings(namespace.as_deref()).await;
        let has_it = |found: &Result<Vec<Finding>, _>| found.iter().flatten().any(|finding| self.names(finding));
        // An id from an alert or a refusal comes without its namespace.
        if !has_it(&found) && namespace.is_some() {
            let is_in_scope = |finding: &Finding| {
                self.target.namespace.as_ref().is_none_or(|asked| {
                    finding.object.namespace.is_empty() || finding.spans_namespaces || finding.object.namespace == asked
                })
            };
            let everywhere =
                reader.findings(None).await.map(|findings| findings.into_iter().filter(is_in_scope).collect());
            found = if has_it(&everywhere) { everywhere } else { found };
        }
        let all = Report::new(found?, Timestamp::now().into());
        let named: Vec<_> = all.findings.iter().filter(|finding| self.names(finding)).collect();
        // For an object, its causes say it all.
        let chosen: Vec<_> = named
            .iter()
            .copied()
            .filter(|finding| !named.iter().any(|other| finding.caused_by.as_ref() == Some(&other.id)))
            .collect();
        if chosen.is_empty() {
            bail!("no finding is named {} or is about it; `{NAME} findings -A` lists them", self.id);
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

    fn names(&self, finding: &Finding) -> bool {
        let Some((kind, name)) = self.id.split_once('/') else { return finding.id == self.id };
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        let (object, long) =
            (&finding.object, SHORT_NAMES.iter().find(|(short, _)| *short == kind).map_or(&*kind, |(_, long)| long));
        (kind.starts_with("churnfinding") && finding.id == name)
            || (object.name == name && (object.resource == long || object.kind.eq_ignore_ascii_case(&kind)))
    }
}
