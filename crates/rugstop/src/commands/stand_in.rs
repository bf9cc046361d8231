//! Takes the place of a server that may not start, so that the guard has a connection on which to tell the client why.

use anyhow::Result;

use crate::serving;

pub(crate) fn serve() -> Result<()> {
    serving::serve(None, |_, _| Err(serving::NO_SUCH_METHOD))
}
