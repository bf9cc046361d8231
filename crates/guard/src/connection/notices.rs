//! Tells the client that a list has changed, in the way that its revision allows.

use rugstop_contract::{ItemType, List, meta};
use serde_json::{Value, json};

use super::{Guard, Step};
use crate::message::{Id, Message};
use crate::requests::Purpose;
use crate::{Side, replies};

#[derive(Default)]
pub(super) struct Notices {
    subscriptions: Vec<Subscription>,
    /// Whether the client's list of tools has `rugstop_notice`, once it has a whole list.
    pub(super) shown: Option<bool>,
}

/// In the stateless revision a client hears only of what it has asked for, and only once that is acknowledged.
struct Subscription {
    id: Id,
    wanted: Value,
    is_acknowledged: bool,
}

impl Notices {
    pub(super) fn subscribe(&mut self, id: Id, wanted: &Value) {
        self.subscriptions.push(Subscription { id, wanted: wanted.clone(), is_acknowledged: false });
    }

    pub(super) fn unsubscribe(&mut self, id: &Id) {
        self.subscriptions.retain(|subscription| subscription.id != *id);
    }

    fn find(&mut self, id: &Id) -> Option<&mut Subscription> {
        self.subscriptions.iter_mut().find(|subscription| subscription.id == *id)
    }
}

impl Subscription {
    fn wants(&self, list: &List) -> bool {
        self.wanted[filter_name(list)] == true
    }

    /// Grants every list that was asked for, since the guard announces approvals itself.
    fn acknowledge(&mut self, granted: &Value) -> Value {
        self.is_acknowledged = true;
        let mut filter: Value =
            List::ALL.iter().filter(|list| self.wants(list)).map(|list| (filter_name(list), true)).collect();
        if let Some(uris) = granted["resourceSubscriptions"].as_array() {
            let wanted = self.wanted["resourceSubscriptions"].as_array();
            let uris = uris.iter().filter(|uri| wanted.is_some_and(|wanted| wanted.contains(uri)));
            filter["resourceSubscriptions"] = uris.cloned().collect();
        }
        for (name, wanted) in self.wanted.as_object().into_iter().flatten() {
            if granted[name] == *wanted {
                filter[name] = wanted.clone();
            }
        }
        let mut message = notification("notifications/subscriptions/acknowledged", Some(&self.id));
        message["params"]["notifications"] = filter;
        message
    }
}

fn filter_name(list: &List) -> String {
    format!("{}ListChanged", list.capability)
}

fn change_method(list: &List) -> String {
    format!("notifications/{}/list_changed", list.capability)
}

fn notification(method: &str, subscription: Option<&Id>) -> Value {
    let mut message = json!({ "jsonrpc": "2.0", "method": method });
    if let Some(id) = subscription {
        message["params"] = json!({ "_meta": { meta::SUBSCRIPTION_ID: id } });
    }
    message
}

fn subscription_of(message: &Message) -> Option<Id> {
    Id::of(&message.params()["_meta"][meta::SUBSCRIPTION_ID])
}

impl Guard {
    pub(super) fn announce(&mut self, kind: ItemType) {
        // The skills extension has no such notification.
        let Some(list) = kind.list().filter(|_| kind != ItemType::Skill) else { return };
        if kind == ItemType::Tool {
            self.notices.shown = None;
        }
        let listening = self.notices.subscriptions.iter().filter(|one| one.is_acknowledged && one.wants(list));
        let channels = if self.is_modern { listening.map(|one| Some(one.id.clone())).collect() } else { vec![None] };
        for subscription in channels {
            self.send(Side::Client, &notification(&change_method(list), subscription.as_ref()));
        }
    }

    /// Announces the tools if `rugstop_notice` has come or gone since the client listed them.
    pub(super) fn announce_notice(&mut self) {
        if self.notices.shown.is_some_and(|is_shown| is_shown != self.is_withholding()) {
            self.announce(ItemType::Tool);
        }
    }

    /// Takes the server's word that a list has changed. False if the method names no list.
    pub(super) fn doubt_list(&mut self, method: &str) -> bool {
        let lists = List::ALL.iter().filter(|list| change_method(list) == method);
        lists.map(|list| self.list_caches[list.kind].doubt()).count() > 0
    }

    /// The server's announcement, without any text that it carries.
    pub(super) fn list_changed(&mut self, message: &Message) -> Step {
        let subscription = subscription_of(message).filter(|id| self.notices.find(id).is_some());
        let mut allowed = notification(message.method(), subscription.as_ref());
        if *message.params() == json!({}) {
            allowed["params"] = json!({});
        }
        Step::to_say(&allowed, message)
    }

    pub(super) fn acknowledgement(&mut self, message: &Message) -> Step {
        match subscription_of(message).and_then(|id| self.notices.find(&id)) {
            Some(subscription) => Step::to_say(&subscription.acknowledge(&message.params()["notifications"]), message),
            None => Step::Stop,
        }
    }

    /// The guard has promised that lists can change, so it keeps a subscription open that the server does not know.
    pub(super) fn takes_over_subscription(&mut self, id: &Id, error: &Value) -> bool {
        let is_needed = error["code"] == replies::METHOD_NOT_FOUND && self.policy.enforces();
        let Some(subscription) = self.notices.find(id).filter(|_| is_needed) else {
            self.notices.unsubscribe(id);
            return false;
        };
        let acknowledgement = subscription.acknowledge(&Value::Null);
        self.send(Side::Client, &acknowledgement);
        self.requests.open(id.clone(), Purpose::Subscription);
        true
    }
}
