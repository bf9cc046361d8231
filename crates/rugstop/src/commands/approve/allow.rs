//! Allowing variation in a pinned item before any was seen, such as the time zone that CI will have.

use anyhow::{Context, Result, ensure};
use rugstop_engine::review::actions;
use rugstop_store::Project;

use super::{Args, Review};
use crate::{Exit, terminal};

pub(super) fn is_asked_for(args: &Args, reviews: &[Review]) -> bool {
    let nothing_waits = reviews.iter().all(|review| review.differences.is_empty());
    !args.span.is_empty() || (nothing_waits && (args.optional || !args.mask.is_empty()))
}

pub(super) fn run(project: &Project, args: &Args) -> Result<Exit> {
    ensure!(args.choice.choice().selectors().next().is_some(), "name the SERVER/ITEM that may vary");
    ensure!(args.optional || !args.span.is_empty(), "no change is waiting to be masked; name the text with --span");
    let mut approvals = Vec::new();
    let changed = project.update_lock(|lock| {
        let (mut changed, mut unused) = (Vec::<String>::new(), Vec::from_iter(&args.span));
        for (server, pins) in &mut lock.servers {
            for (id, pin) in pins.items.iter_mut().filter(|(id, _)| args.choice.choice().covers(server, id)) {
                let (item, earlier) = (format!("{server}/{}", id.label()), changed.len());
                for span in &args.span {
                    let places = pin.mask_quote(span, &args.mask).with_context(|| format!("cannot mask {item}"))?;
                    changed.extend(places.iter().map(|place| format!("{item} may now vary here: {place}")));
                    unused.retain(|other| *other != span || places.is_empty());
                }
                if args.optional && id.kind.list().is_some() {
                    pin.optional = true;
                    changed.push(format!("{item} may now be absent."));
                }
                approvals.extend(
                    changed[earlier..].iter().map(|line| actions::approval(project, server, id, Some(line.as_str()))),
                );
            }
        }
        let is_done = !changed.is_empty() && unused.is_empty();
        ensure!(is_done, "nothing that was named can vary in that way; check the item and each --span");
        Ok(changed)
    })?;
    actions::log(&project.folders, &approvals);
    changed.iter().try_for_each(|line| terminal::say(line))?;
    Ok(Exit::Clean)
}
