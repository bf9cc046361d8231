//! `rugstop canary replay`: one verdict on a candidate's contract and behaviour.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rugstop_contract::{
    Finding, Grade, Invocation, ItemId, ItemType, Kind, Report, ServerPins, Severity, Unchecked, text,
};
use rugstop_engine::approach::Checked;
use rugstop_engine::check::{Check, InspectOptions};
use rugstop_engine::targets::{Group, Target};
use rugstop_engine::workspace::{Workspace, shown_path};
use rugstop_engine::{approach, launch};
use rugstop_guard::{Policy, Vault};
use rugstop_store::{Settings, traces};
use rugstop_wire::Answer;
use serde_json::json;

use super::plan::{Choice, Plan};
use crate::commands::capture;
use crate::flags::{ReportOutput, Selection, SurveyFlags, Trust};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Replay this file from `canary export`, in place of what this machine has recorded
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// Fail on any change, and not only on a breaking one
    #[arg(long)]
    strict: bool,
    /// Fail if a call takes longer
    #[arg(long, value_name = "MILLISECONDS")]
    max_ms: Option<u64>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    survey_options: SurveyFlags,
    #[command(flatten)]
    pub(super) trust: Trust,
    #[command(flatten)]
    output: ReportOutput,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let groups = args.selection.groups(workspace)?;
    let (group, target) = capture::sole(&groups)?;
    let (name, settings) = (&target.name, group.trusted_settings()?);
    let pins = group
        .lock
        .servers
        .get(name)
        .with_context(|| format!("nothing to replay: {name} is not pinned; run `rugstop scan` first"))?;
    let mut plan = plan(group, &settings, name, pins, args)?;
    let mut check = Check::new(&group.project, settings.clone(), &InspectOptions::default())?;
    let mut replayed = 0;
    match try_out(group, target, &settings, &plan, args)? {
        Ok((candidate, answers)) => {
            check.compare_offline(name, shown_path(&group.project.lock_path), pins, &candidate);
            check.inspect_changes(&group.lock, &group.places);
            check.report.findings.iter_mut().for_each(|finding| finding.is_advice = !args.strict && !breaks(finding));
            replayed = judge(&mut check.report, name, &mut plan, answers, args);
        }
        Err(reason) => check.report.unchecked.push(Unchecked { server: name.clone(), reason }),
    }
    let (report, calls) = (check.report, text::count(replayed, "call"));
    let is_changed =
        report.findings.iter().any(|finding| finding.difference.is_some() && finding.severity > Severity::Info);
    let (verdict, words) = match Exit::of(&report) {
        Exit::Clean if replayed == 0 => bail!("nothing to replay:\n{}", skipped_lines(&plan).join("\n")),
        Exit::Clean => ("safe", format!("Safe: {calls} replayed, and nothing breaks.")),
        Exit::Findings => ("breaking", format!("Not safe: {calls} replayed, with the findings above.")),
        _ => ("failed", format!("No verdict: the replay failed after {calls}.")),
    };
    let mut summary = skipped_lines(&plan);
    summary.push(words);
    summary.extend(
        is_changed
            .then(|| "Its contract has changed: once you upgrade, review that with `rugstop approve`.".to_owned()),
    );
    let skipped =
        plan.skipped.iter().map(|((tool, reason), calls)| json!({ "tool": tool, "reason": reason, "calls": calls }));
    args.output.print_with(
        &report,
        &summary,
        &json!({ "verdict": verdict, "replayed": replayed, "skipped": Vec::from_iter(skipped) }),
    )
}

fn plan(group: &Group, settings: &Settings, name: &str, pins: &ServerPins, args: &Args) -> Result<Plan> {
    let mut traces = args.corpus.as_deref().map_or_else(|| group.project.traces(name), traces::read_corpus)?;
    let others = traces.extract_if(.., |trace| trace.server != name && !trace.server.is_empty()).count();
    if let Some(path) = &args.corpus {
        let others = Some(format!("{} of other servers", text::count(others, "call"))).filter(|_| others > 0);
        others.inspect(|others| terminal::warn(&format!("{}: left out {others}", path.display())));
        ensure!(!traces.is_empty(), "nothing to replay: {} has no call of {name}", path.display());
    }
    ensure!(!traces.is_empty(), "nothing to replay: no call of {name} is recorded; `rugstop canary record` does that");
    for tool in args.choice.include.iter().filter(|tool| traces.iter().all(|trace| trace.tool != **tool)) {
        terminal::warn(&format!("--include: no call of `{tool}` is recorded"));
    }
    let publisher = group.project.publisher(settings, name, pins).ok().flatten();
    let plan =
        Plan::of(traces, &Policy { pins: pins.clone(), publisher, ..settings.policy(name, None, None) }, &args.choice);
    ensure!(!plan.calls.is_empty(), "nothing to replay:\n{}", skipped_lines(&plan).join("\n"));
    Ok(plan)
}

fn skipped_lines(plan: &Plan) -> Vec<String> {
    let line = |((tool, reason), calls): (&(String, &str), &usize)| {
        format!("Skipped {} of {tool}: {reason}.", text::count(*calls, "call"))
    };
    plan.skipped.iter().map(line).collect()
}

/// The inner error says why the candidate did not answer.
fn try_out(
    group: &Group,
    target: &Target,
    settings: &Settings,
    plan: &Plan,
    args: &Args,
) -> Result<Result<(ServerPins, Vec<Answer>), String>> {
    let server = match Checked::new(group, target.clone()).allowing_typed().clear(args.survey_options.start_changed) {
        Ok(server) => server.completed(group, &mut launch::Answers::new(&terminal::Terminal)),
        Err(refused) => return Ok(Err(refused.to_string())),
    };
    let pins = group.lock.servers.get(&target.name);
    let vault = if args.choice.with_secrets { vault_of(group, &target.name)? } else { Vault::default() };
    let call = |trace: &traces::Trace| {
        let arguments = vault.filled(&trace.arguments, &trace.tool).unwrap_or_else(|| trace.arguments.clone());
        json!({ "name": trace.tool, "arguments": if arguments.is_null() { json!({}) } else { arguments } })
    };
    let attempt = || -> Result<_> {
        let fill = |invocation: &mut Invocation| launch::fill_variables(invocation, &vault);
        let (endpoint, unfilled) =
            server.endpoint_with(group, settings, true, fill).map_err(|reason| anyhow!(reason))?;
        if !unfilled.is_empty() {
            terminal::warn(&format!(
                "{}: its variables get no secret from the vault without --with-secrets",
                target.name
            ));
        }
        let options = args.survey_options.options().options(settings, &target.name, pins);
        let mut vault = vault.clone();
        vault.hide_own(&endpoint.invocation, std::env::vars_os(), pins.unwrap_or(&ServerPins::default()));
        let (capture, mut answers) =
            rugstop_wire::capture_and_call(&endpoint, &options, &Vec::from_iter(plan.calls.iter().map(call)))?;
        let capture = approach::scrubbed(capture, &vault).map_err(|reason| anyhow!(reason))?;
        for answer in &mut answers {
            match answer {
                Answer::Worked(result, _) => drop(vault.scrub_value(result)),
                Answer::Failed(said) | Answer::Lost(said) => *said = vault.scrub(said).into_owned(),
                Answer::NeedsClient => {}
            }
        }
        Ok((ServerPins::of(capture.into_contract(&settings.limits())?), answers))
    };
    Ok(attempt().map_err(|error| vault.scrub(&format!("{error:#}")).into_owned()))
}

/// The secrets that the approved launch would get.
fn vault_of(group: &Group, name: &str) -> Result<Vault> {
    terminal::require("--with-secrets")?;
    let approved =
        group.lock.servers.get(name).and_then(|pins| pins.launches().next()).map(|(_, one)| launch::identity(&one));
    let (contents, mut vault) = (rugstop_store::vault::Vault::new(&group.project.folders).read()?, Vault::default());
    vault.load(contents.for_server(&group.project.lock_path, name, approved.as_deref()));
    Ok(vault)
}

fn breaks(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::Removed | Kind::Poison)
        || finding.difference.as_ref().is_some_and(|one| one.grades().contains(&Grade::Breaking))
}

/// Adds a finding for each way in which a tool differs, however many calls show it. Returns how many calls were judged.
fn judge(report: &mut Report, server: &str, plan: &mut Plan, answers: Vec<Answer>, args: &Args) -> usize {
    let (calls, mut found, mut replayed) = (std::mem::take(&mut plan.calls), BTreeMap::new(), 0);
    let mut http_error = (answers.len() < calls.len())
        .then(|| format!("it ended or hung with {} to go", text::count(calls.len() - answers.len(), "call")));
    for (call, answer) in calls.iter().zip(answers) {
        let example = text::shorten(&call.arguments.to_string(), 120).into_owned();
        let mut add = |severity: Severity, what: String, detail: &str| {
            found.entry((&call.tool, what, severity)).or_insert_with(|| (format!("{detail}, with {example}"), 0)).1 +=
                1;
        };
        match answer {
            Answer::NeedsClient => {
                plan.skip(&call.tool, "it needs a client's help");
                continue;
            }
            Answer::Lost(reason) => {
                http_error = Some(reason);
                continue;
            }
            Answer::Failed(said) => {
                add(Severity::High, "worked, and now fails".to_owned(), &format!(": \"{}\"", text::shorten(&said, 200)))
            }
            Answer::Worked(result, latency) => {
                let (new, expected) = (traces::shape_of(&result), call.shape.iter().zip(plan.usual.get(&call.tool)));
                for change in expected.flat_map(|(old, usual)| old.changes(&new, usual)) {
                    add(
                        if change.is_breaking { Severity::High } else { Severity::Low },
                        format!("in its result, {}", change.summary),
                        "",
                    );
                }
                if let Some(limit) = args.max_ms.filter(|limit| latency > Duration::from_millis(*limit)) {
                    add(Severity::Medium, format!("took longer than {limit} ms"), "");
                }
            }
        }
        replayed += 1;
    }
    report.unchecked.extend(http_error.map(|reason| Unchecked { server: server.to_owned(), reason }));
    report.findings.extend(found.into_iter().map(|((tool, what, severity), (example, count))| {
        let more = if count > 1 { format!(" and in {}", text::count(count - 1, "more call")) } else { String::new() };
        let finding = Finding::new(
            Kind::Behaviour,
            severity,
            server,
            ItemId::new(ItemType::Tool, tool),
            format!("{what}{example}{more}"),
        );
        Finding { is_advice: severity == Severity::Low && !args.strict, ..finding }
    }));
    replayed
}
