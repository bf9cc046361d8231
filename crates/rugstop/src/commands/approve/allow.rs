//! Allowing variation in a pinned item before any was seen, such as the time zone that CI will have.

use anyhow::{Context, Result, ensure};
use rugstop_store::Project;

use super::{Args, Review};
use crate::{Exit, terminal};

pub(super) fn is_asked_for(args: &Args, reviews: &[Review]) -> bool {
    let nothing_waits = reviews.iter().all(|review| review.differences.is_empty());
    args.span.is_some() || (nothing_waits && (args.optional || args.mask.is_some()))
}

pub(super) fn run(project: &Project, args: &Args) -> Result<Exit> {
    ensure!(args.choice.selectors().next().is_some(), "name the SERVER/ITEM that may vary");
    ensure!(args.optional || args.span.is_some(), "no change is waiting to be masked; name the text with --span");
    let changed = project.update_lock(|lock| {
        let mut changed = Vec::new();
        for (server, pins) in &mut lock.servers {
            for (id, pin) in pins.items.iter_mut().filter(|(id, _)| args.choice.covers(server, id)) {
                let item = format!("{server}/{}", id.label());
                if let Some((span, pattern)) = args.span.as_ref().zip(args.mask.as_ref()) {
                    let places = pin.mask_quote(span, pattern).with_context(|| format!("cannot mask {item}"))?;
                    changed.extend(places.iter().map(|place| format!("{item} may now vary here: {place}")));
                } else if id.kind.list().is_some() {
                    pin.optional = true;
                    changed.push(format!("{item} may now be absent."));
                }
            }
        }
        ensure!(!changed.is_empty(), "nothing that was named can vary in that way; check the item and the --span");
        Ok(changed)
    })?;
    changed.iter().try_for_each(|line| terminal::say(line))?;
    Ok(Exit::Clean)
}
