//! Reads `contracts/ReleaseLog.sol` through `eth_call`.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rugstop_contract::{Digest, json, text};
use rugstop_inspect::secrets;
use rugstop_wire::Url;
use serde_json::{Value, json};

use super::Recorded;

/// The first four bytes of Keccak-256 over `digestsOf(string)`.
const SELECTOR: &str = "435410e4";
/// In hexadecimal digits.
const WORD: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix("0x").unwrap_or(&text);
    let is_address = digits.len() == 40 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_address.then(|| format!("0x{digits}")).ok_or("expected 0x and 40 hexadecimal digits")
}

/// The error is for a wrong chain or address, which asking again will not mend.
pub(super) fn ask(rpc: &str, contract: &str, chain: u64, version: &str) -> Result<Recorded> {
    let url = rugstop_wire::parse_url(rpc).map_err(|error| anyhow!("--rpc: {error}"))?;
    // Such a URL has its key in its path.
    let host = url.host_str().unwrap_or_default();
    let unreachable = |reason: String| Ok(Err(format!("{host} gave no answer: {reason}")));
    let own = match request(&url, "eth_chainId", json!([])).map(|reply| number(reply.as_deref().unwrap_or_default())) {
        Ok(Some(own)) => own,
        failed => return unreachable(failed.err().unwrap_or("it is no Ethereum node".to_owned())),
    };
    // One address can hold different contracts on two chains.
    ensure!(own == chain, "{host} is on chain {own}, and --chain-id says {chain}");
    let call = json!([{ "to": contract, "data": encode(version) }, "latest"]);
    match request(&url, "eth_call", call) {
        Ok(reply) => reply
            .as_deref()
            .and_then(decode)
            .map(Ok)
            .ok_or_else(|| anyhow!("there is no ReleaseLog at {contract} on chain {chain}")),
        Err(reason) => unreachable(reason),
    }
}

/// The result's digits. `None` if the contract reverted.
fn request(url: &Url, method: &str, params: Value) -> Result<Option<String>, String> {
    let body = json::compact(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
    let (status, body) = rugstop_wire::post(url, None, body, TIMEOUT).map_err(|error| error.to_string())?;
    let reply = json::parse(&body, 16).unwrap_or_default();
    match (reply["result"].as_str().and_then(|result| result.strip_prefix("0x")), reply["error"]["message"].as_str()) {
        (Some(digits), _) if status == 200 => Ok(Some(digits.to_owned())),
        (_, Some(said)) if said.contains("revert") => Ok(None),
        (_, Some(said)) => {
            let said = secrets::Scrubber::from_iter(rugstop_wire::secret_parts(url)).scrub(said);
            Err(text::shorten(&said, 200).into_owned())
        }
        _ if status == 200 => Err("it is no Ethereum node".to_owned()),
        _ => Err(format!("HTTP {status}")),
    }
}

fn number(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// The call with one string: where it starts, its length, and its bytes up to a whole word.
fn encode(version: &str) -> String {
    let digits: String = version.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!(
        "0x{SELECTOR}{:064x}{:064x}{digits:0<width$}",
        32,
        version.len(),
        width = digits.len().next_multiple_of(WORD)
    )
}

/// A `bytes32[]`: where it starts, its length, and its words.
fn decode(digits: &str) -> Option<Vec<Digest>> {
    let word = |index: usize| digits.get(index * WORD..(index + 1) * WORD);
    let length = (digits.len() / WORD).checked_sub(2)?;
    let is_whole = digits.len().is_multiple_of(WORD) && number(word(0)?)? == 32 && number(word(1)?)? == length as u64;
    is_whole.then(|| (0..length).map(|index| Digest::of_hex(word(index + 2)?)).collect())?
}
