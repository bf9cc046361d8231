//! Decides whether a request that uses an item may go to the server.

mod approvals;
mod hosts;
pub(crate) mod question;
mod queue;
mod refusals;
mod sampling;
pub(crate) mod team_spending;
mod usage;

use std::borrow::Cow;

use approvals::{Approvals, Kept};
pub(crate) use approvals::{HeldRequest, is_question_id};
use hosts::HostQuestions;
use queue::CallQueue;
use refusals::Refusals;
use rugstop_contract::{Capability, Definition, ItemId, ItemType};
pub(crate) use sampling::{SamplingCheck, is_sampling};
use serde_json::{Map, Value};
use team_spending::TeamSpending;
use usage::{LoopDetector, Spending};

use crate::arguments::ArgumentError;
use crate::catalog::{Access, Catalog};
use crate::context::GuardContext;
use crate::message::{Id, Message, Resumed, to_line};
use crate::replies::{self, Blocked, NOTICE_TOOL};
use crate::requests::{Purpose, SentCall};
use crate::rules::{self, Action, Charge, Judgement, Ruling, ToolCall};
use crate::sightings::{self, Request};
use crate::verdict::Step;
use crate::{Call, Decision, Event, Fail, MessageError, Objection, Reason, Side};

/// The methods that use an item.
pub(crate) const CALL_METHODS: [&str; 7] = [
    "skills/get",
    "tools/call",
    "prompts/get",
    "resources/read",
    "resources/subscribe",
    UNSUBSCRIBE,
    "completion/complete",
];
/// Always allowed, but it must not overtake a subscription in the queue.
const UNSUBSCRIBE: &str = "resources/unsubscribe";

/// Checks each call against the kill switch, the pins, the schema, the rules and the budgets.
#[derive(Default)]
pub(crate) struct CallGate {
    pub(crate) queue: CallQueue,
    pub(crate) approvals: Approvals,
    pub(crate) refusals: Refusals,
    pub(crate) team: TeamSpending,
    hosts: HostQuestions,
    spending: Spending,
    loops: LoopDetector,
}

/// What was decided about one call. The default allows it.
#[derive(Default)]
pub(crate) struct CallVerdict {
    pub(crate) blocked: Option<Blocked>,
    /// The rules that decided.
    pub(crate) rules: Vec<String>,
    /// A person has said yes.
    is_approved: bool,
    /// What the team's server must take before the call may go.
    team_charges: Vec<Charge>,
}

impl CallVerdict {
    pub(crate) fn refuse(reason: Reason, detail: String) -> Self {
        Self { blocked: Some(Blocked::Refuse(reason, detail)), ..Self::default() }
    }

    fn from_ruling(ruling: Ruling, reason: Reason) -> Self {
        let blocked = (ruling.action != Action::Allow)
            .then(|| Blocked::Refuse(reason, format!("{} (rule `{}`)", ruling.why, ruling.rules.join("`, `"))));
        Self { blocked, rules: ruling.rules, ..Self::default() }
    }

    pub(crate) fn ticket(&self) -> Option<&str> {
        if let Some(Blocked::Ticket(id, _)) = &self.blocked { Some(id) } else { None }
    }

    pub(crate) fn decision(&self) -> (Decision, Option<Reason>) {
        match &self.blocked {
            None => (Decision::Allow, self.is_approved.then_some(Reason::Approved)),
            Some(Blocked::Refuse(reason, _)) => (Decision::Deny, Some(*reason)),
            Some(Blocked::Ask(_)) => (Decision::Ask, Some(Reason::Rule)),
            Some(Blocked::Ticket(..)) => (Decision::Ask, Some(Reason::Ticket)),
        }
    }
}

impl CallGate {
    /// For a client's hook. `run` names the client's run, which stands in for a connection.
    pub(crate) fn for_run(run: &str) -> Self {
        Self { spending: Spending::of_run(run), ..Self::default() }
    }

    /// Decides on a call, or queues it until the list that it needs has arrived.
    pub(crate) fn admit(&mut self, cx: &mut GuardContext, catalog: &Catalog, id: Id, message: &mut Message) -> Step {
        if !self.queue.has_call_like(message)
            && let Ok(step) = self.check(cx, catalog, &id, message, &[])
        {
            return step;
        }
        self.queue.push_back(id, message.take());
        self.release_queued(cx, catalog);
        Step::Stop
    }

    /// Decides on the queued calls in order, until one needs a list.
    pub(crate) fn release_queued(&mut self, cx: &mut GuardContext, catalog: &Catalog) {
        if self.queue.is_waiting() && cx.policy.enforces() {
            return;
        }
        while let Some(mut call) = self.queue.remove(0) {
            match self.check(cx, catalog, &call.id, &mut call.message, &call.listed) {
                Ok(step) => cx.outgoing.to_server.extend(step.into_line(call.message.bytes)),
                Err(kind) => return self.queue.wait_for_list(cx, call, kind),
            }
        }
    }

    /// Called when the guard's own listing has ended with the request `page`, whether or not it succeeded.
    pub(crate) fn list_ended(&mut self, cx: &mut GuardContext, catalog: &Catalog, page: &Id) {
        if self.queue.stop_waiting_for(page) {
            self.release_queued(cx, catalog);
        }
    }

    /// Whether this request of the client's waits for a list, a person or the team's server.
    pub(crate) fn holds(&self, id: &Id) -> bool {
        self.queue.contains(id)
            || self.approvals.holds(Side::Client, id)
            || self.team.calls().any(|call| call.id == *id)
    }

    /// True if the call was still held here, so that the server never saw it.
    pub(crate) fn cancel(&mut self, cx: &mut GuardContext, id: &Id) -> bool {
        self.queue.cancel(id) || self.approvals.cancel(cx, Side::Client, id) || self.team.cancel(id)
    }

    /// Decides on a call and records it, or returns the list that is needed first. `listed` were already fetched for it.
    fn check(
        &mut self,
        cx: &mut GuardContext,
        catalog: &Catalog,
        id: &Id,
        message: &mut Message,
        listed: &[ItemType],
    ) -> Result<Step, ItemType> {
        let names_nothing = message.method() == "resources/subscribe"
            && message.params().as_object().is_some_and(|params| !params.contains_key("uri"));
        if message.method() == UNSUBSCRIBE || names_nothing {
            cx.requests.open(id.clone(), Purpose::Other);
            return Ok(Step::Pass);
        }
        let Some(item) = item_of(message) else {
            return Ok(cx.reject_request(Side::Client, id, &MessageError::Malformed));
        };
        let is_tool = item.kind == ItemType::Tool;
        if is_tool && item.name == NOTICE_TOOL && cx.policy.enforces() {
            let notice = catalog.withholds_any(&cx.policy).then(|| replies::notice(&cx.policy));
            let text = notice.as_deref().unwrap_or(replies::NOTHING_WITHHELD);
            cx.send(Side::Client, &replies::tool_result(id, text, false, cx.client.is_stateless));
            return Ok(Step::Stop);
        }

        let none = Value::Object(Map::new());
        let arguments = message.params().get("arguments").filter(|arguments| !arguments.is_null()).unwrap_or(&none);
        let is_completion = message.method() == "completion/complete";
        let (kill_switch, why) = cx.stop_of(&item).unzip();
        let access = kill_switch.map_or_else(|| catalog.access(cx, &item, listed), Access::Refuse);
        let mut with_secrets = None;
        if is_tool && memchr::memmem::find(&message.bytes, b"VAULT").is_some() {
            cx.refresh_vault();
            with_secrets = cx.vault.filled(arguments, &item.name);
        }
        let (pinned, mut verdict) = match access {
            Access::NeedsList(kind) => return Err(kind),
            Access::Refuse(reason) => {
                (cx.policy.pinned(&item).cloned(), CallVerdict::refuse(reason, why.unwrap_or_default()))
            }
            Access::Allow(pinned) => {
                let verdict = match check_arguments(cx, catalog, &item, with_secrets.as_ref().unwrap_or(arguments)) {
                    Err(error) => CallVerdict::refuse(Reason::Arguments, cx.vault.scrub(&error.to_string()).into()),
                    Ok(()) if is_completion => CallVerdict::default(),
                    Ok(()) => self.apply_rules(cx, catalog, &item, arguments, message.resumed),
                };
                (pinned, verdict)
            }
        };

        if !verdict.team_charges.is_empty() {
            if message.resumed == Resumed::Fresh {
                self.loops.note(cx, &item, arguments);
            }
            self.team.hold(cx, id.clone(), message.take(), &verdict);
            return Ok(Step::ForceStop);
        }

        let number = cx.next_call_number();
        let fails_open = cx.policy.fault.is_some() && !cx.policy.enforces() && kill_switch.is_none();
        let (decision, reason) = verdict.decision();
        let tool = is_tool.then(|| catalog.approved_tool(&cx.policy, &item.name)).flatten();
        let changes_state = is_tool && tool.as_ref().is_none_or(|tool| !tool.only_reads());
        let is_recorded = cx.record(&Event::Call(Call {
            number,
            method: message.method(),
            item: &item,
            approved: pinned.as_ref().map(Definition::digest),
            arguments,
            changes_state,
            decision: if fails_open { Decision::Allow } else { decision },
            reason,
            rules: &verdict.rules,
            ticket: verdict.ticket(),
        }));
        if !is_completion && message.resumed == Resumed::Fresh {
            self.loops.note(cx, &item, arguments);
        }

        // Observe mode lets every call pass, but gives no secret to a tool that is not as approved.
        let may_have_secrets = verdict.blocked.is_none() || matches!(reason, Some(Reason::Rule | Reason::Budget));
        if !is_recorded && cx.policy.fail == Fail::Closed {
            verdict.blocked = Some(Blocked::Refuse(Reason::Fault, String::new()));
        } else if !cx.policy.enforces() && kill_switch.is_none() {
            verdict.blocked = None;
        }
        if let Some(blocked) = &verdict.blocked {
            self.block(cx, id, item.kind, message, blocked);
            return Ok(Step::ForceStop);
        }
        let is_charged =
            verdict.is_approved || message.resumed == Resumed::Continuing || !cx.policy.rules.budgets.is_empty();
        let is_read = matches!(message.method(), "resources/read" | "prompts/get" | "skills/get");
        let identity = cx.client.is_stateless.then(|| message.call_identity());
        if !is_completion {
            sightings::remember_call(cx, arguments);
        }
        let request = Request::new(&item, arguments, tool.as_ref().map(|tool| &tool.traits));
        let call = SentCall { number, item, request, sent: cx.now, is_read, identity, is_charged };
        cx.requests.open(id.clone(), Purpose::Call(call));
        let Some(arguments) = with_secrets.filter(|_| may_have_secrets) else { return Ok(Step::Pass) };
        message.body["params"]["arguments"] = arguments;
        Ok(Step::ForceReplace(to_line(&message.body)))
    }

    /// Applies the rules and budgets to the use of an approved item, and asks a person where a rule says so.
    fn apply_rules(
        &mut self,
        cx: &mut GuardContext,
        catalog: &Catalog,
        item: &ItemId,
        arguments: &Value,
        resumed: Resumed,
    ) -> CallVerdict {
        let files = cx.shared.local_files();
        match item.kind {
            ItemType::Tool => {}
            ItemType::Resource | ItemType::Skill => {
                return CallVerdict::from_ruling(cx.policy.rules.on_resource(&item.name, &files), Reason::Rule);
            }
            _ => return CallVerdict::default(),
        }
        let Some(tool) = catalog.approved_tool(&cx.policy, &item.name) else { return CallVerdict::default() };
        let (server, traits) = (cx.policy.server.clone(), Cow::Borrowed(&tool.traits));
        let page = cx.page.clone();
        let call = ToolCall::with_traits(&server, &item.name, tool.definition.value(), traits, arguments)
            .with_files(&files)
            .on_page(page.as_deref());
        self.rule_on(cx, item, &call, None, resumed)
    }

    /// The part of that which is the same for a guarded call and for one that a client's hook reports.
    pub(crate) fn rule_on(
        &mut self,
        cx: &mut GuardContext,
        item: &ItemId,
        call: &ToolCall,
        objection: Option<Objection>,
        resumed: Resumed,
    ) -> CallVerdict {
        let arguments = call.sent();
        let Judgement { mut ruling, reason, charges } = rules::decide(&cx.policy.rules, call, cx.shared.as_mut());
        // A file that was scrubbed when it was read would lose its secret when it is written back.
        if ruling.is_open() && call.can(Capability::Write) && cx.vault.leaves_placeholder(arguments) {
            let why = "it would write a placeholder where the server had a secret";
            ruling = Ruling::new(Action::Ask, "placeholder", why);
        }
        let only_subject = objection.as_ref().filter(|_| ruling.action == Action::Allow).map(|one| one.subject);
        let is_objected = objection.is_some();
        if let Some(objection) = objection {
            ruling = ruling.and(objection.ruling);
        }
        if ruling.action == Action::Deny {
            return CallVerdict::from_ruling(ruling, reason);
        } else if resumed == Resumed::Continuing {
            // The call was approved and charged before the server asked for input.
            return CallVerdict::default();
        } else if let Resumed::Cleared { is_approved, answer } = resumed {
            let verdict = CallVerdict { rules: ruling.rules, is_approved, ..CallVerdict::default() };
            return self.spending.charge(cx, charges, answer, verdict);
        }
        let verdict = if ruling.action == Action::Ask {
            // No rule answers an objection.
            let always =
                rules::Always::of(&cx.policy.rules, call, &ruling, cx.shared.as_mut()).filter(|_| !is_objected);
            let question = question::new(cx, item, call.digest(), arguments, call.destinations(), ruling);
            let binding = only_subject.map_or(question.binding, |subject| subject.to_string());
            self.approvals.decide(cx, crate::Question { always, binding, ..question }, resumed)
        } else {
            CallVerdict { rules: ruling.rules, ..CallVerdict::default() }
        };
        if verdict.blocked.is_some() && cx.policy.enforces() {
            return verdict;
        }
        self.spending.charge(cx, charges, None, verdict)
    }

    /// Answers a blocked call with a refusal or a question.
    fn block(&mut self, cx: &mut GuardContext, id: &Id, kind: ItemType, message: &mut Message, blocked: &Blocked) {
        let reply = match blocked {
            Blocked::Ask(question) if cx.client.is_stateless => {
                self.approvals.ask_for_retry(cx, question, id, message.call_identity(), Kept::input_of(message))
            }
            Blocked::Ask(question) => return self.approvals.ask_by_request(cx, question, Side::Client, id, message),
            _ => cx.refusal(id, kind, &blocked.text_for_client()),
        };
        cx.outgoing.to_client.push(to_line(&reply));
    }
}

fn item_of(message: &Message) -> Option<ItemId> {
    let (params, reference) = (message.params(), &message.params()["ref"]);
    let (kind, name) = match message.method() {
        "tools/call" => (ItemType::Tool, &params["name"]),
        "skills/get" => (ItemType::Skill, &params["uri"]),
        "prompts/get" => (ItemType::Prompt, &params["name"]),
        "completion/complete" if reference["type"] == "ref/prompt" => (ItemType::Prompt, &reference["name"]),
        "completion/complete" if reference["uri"].as_str()?.contains('{') => (ItemType::Template, &reference["uri"]),
        "completion/complete" => (ItemType::Resource, &reference["uri"]),
        _ => (ItemType::Resource, &params["uri"]),
    };
    Some(ItemId::new(kind, name.as_str()?))
}

fn check_arguments(
    cx: &mut GuardContext,
    catalog: &Catalog,
    id: &ItemId,
    arguments: &Value,
) -> Result<(), ArgumentError> {
    let tool = catalog.item(id.kind, &id.name).filter(|_| id.kind == ItemType::Tool);
    let Some((seen, Ok(approved))) = tool.map(|tool| (&tool.seen, &tool.status.outcome)) else { return Ok(()) };
    let checker = approved.checker(|problem| _ = cx.record(&Event::Schema { item: id, problem }));
    checker.check(&approved.value()["inputSchema"], &seen.value()["inputSchema"], arguments)
}
