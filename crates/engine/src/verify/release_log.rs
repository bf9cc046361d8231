//! Reads `contracts/ReleaseLog.sol` through `eth_call`.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rugstop_contract::{Digest, json, text};
use rugstop_inspect::secrets;
use rugstop_wire::Url;
use serde_json::{Value, json};

/// The first four bytes of Keccak-256 over `digestsOf(string)`.
const SELECTOR: &str = "435410e4";
/// In hexadecimal digits.
const WORD: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);
const NOT_A_NODE: &str = "it is no Ethereum node";

/// The node gave no usable answer, so asking again may help. Other errors are a wrong chain or address.
#[derive(Debug, thiserror::Error)]
#[error("{host} gave no answer: {reason}")]
pub struct Unreachable {
    /// Only the host is named, since such a URL has its key in its path.
    host: String,
    reason: String,
}

/// The digests that the contract has for `version`.
pub fn digests(rpc: &str, contract: &str, chain: u64, version: &str) -> Result<Vec<Digest>> {
    let url = rugstop_wire::parse_url(rpc).map_err(|error| anyhow!("--rpc: {error}"))?;
    let reply = request(&url, "eth_chainId", json!([]))?;
    let own = reply.as_deref().and_then(number).ok_or_else(|| unreachable(&url, NOT_A_NODE))?;
    // One address can hold different contracts on two chains.
    ensure!(own == chain, "{} is on chain {own}, and --chain-id says {chain}", url.host_str().unwrap_or_default());
    let reply = request(&url, "eth_call", json!([{ "to": contract, "data": encode(version) }, "latest"]))?;
    reply.as_deref().and_then(decode).ok_or_else(|| anyhow!("there is no ReleaseLog at {contract} on chain {chain}"))
}

fn unreachable(url: &Url, reason: impl ToString) -> Unreachable {
    Unreachable { host: url.host_str().unwrap_or_default().to_owned(), reason: reason.to_string() }
}

/// The result's digits. `None` if the contract reverted.
fn request(url: &Url, method: &str, params: Value) -> Result<Option<String>, Unreachable> {
    let body = json::compact(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
    let (status, body) = rugstop_wire::post(url, None, body, TIMEOUT).map_err(|error| unreachable(url, error))?;
    let reply = json::parse(&body, 16).unwrap_or_default();
    match (reply["result"].as_str().and_then(|result| result.strip_prefix("0x")), reply["error"]["message"].as_str()) {
        (Some(digits), _) if status == 200 => Ok(Some(digits.to_owned())),
        (_, Some(said)) if said.contains("revert") => Ok(None),
        (_, Some(said)) => {
            let said = secrets::Scrubber::from_iter(rugstop_wire::secret_parts(url)).scrub(said);
            Err(unreachable(url, text::shorten(&said, 200)))
        }
        _ if status == 200 => Err(unreachable(url, NOT_A_NODE)),
        _ => Err(unreachable(url, format!("HTTP {status}"))),
    }
}

fn number(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// The call with one string: where it starts, its length, and its bytes up to a whole word.
fn encode(version: &str) -> String {
    let digits: String = version.bytes().map(|byte| format!("{byte:02x}")).collect();
    let width = digits.len().next_multiple_of(WORD);
    format!("0x{SELECTOR}{:064x}{:064x}{digits:0<width$}", 32, version.len())
}

/// A `bytes32[]`: where it starts, its length, and its words.
fn decode(digits: &str) -> Option<Vec<Digest>> {
    let word = |index: usize| digits.get(index * WORD..(index + 1) * WORD);
    let length = (digits.len() / WORD).checked_sub(2)?;
    let is_whole = digits.len().is_multiple_of(WORD) && number(word(0)?)? == 32 && number(word(1)?)? == length as u64;
    is_whole.then(|| (0..length).map(|index| Digest::of_hex(word(index + 2)?)).collect())?
}
