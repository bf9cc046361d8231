/* Code that the guard of a local server seldom runs. The system loads code in large pieces, so unless this lies
   apart from the rest, all of it becomes resident. A name that is missing or stale here costs only memory. */
SECTIONS {
  .text.apart : {
    /* HTTP and TLS */
    *(.text.*rustls* .text.*webpki* .text.*hyper* .text.*tokio* .text.*reqwest* .text.*4http* .text.*http..*)
    *(.text.*futures* .text.*idna* .text.*icu_* .text.*3url* .text.*rugstop_wire*proxy* .text.*rugstop_wire*oauth*)
    /* Signatures */
    *(.text.*ssh_key* .text.*ssh_encoding* .text.*crypto_bigint* .text.*3rsa* .text.*p256* .text.*p384* .text.*p521*)
    *(.text.*dalek* .text.*4sha2* .text.*rugstop_store*receipts*)
    /* Rare schemas, and backtraces */
    *(.text.*fancy_regex* .text.*num_bigint* .text.*unevaluated* .text.*gimli* .text.*addr2line*)
    /* Grading and showing changes */
    *(.text.*rugstop_contract*schema* .text.*rugstop_contract*drift* .text.*similar* .text.*indicatif*)
    *(.text.*rugstop_wire*listing* .text.*7rugstop6render* .text.*7rugstop10inspection* .text.*7rugstop5check*)
    /* The page, reports and exports */
    *(.text.*7rugstop8commands2ui* .text.*rugstop..commands..ui* .text.*7rugstop9inventory* .text.*rugstop..inventory*)
    *(.text.*clap_complete* .text.*clap_mangen* .text.*4roff* .text.*7rugstop6review* .text.*rugstop_wire*site* .text.*otlp* .text.*prost* .text.*3csv* .text.*outbox*)
    /* Editing configs, and the commands whose names are longer than `run` */
    *(.text.*7rugstop8releases* .text.*toml_edit* .text.*saphyr* .text._ZN7rugstop8commands[14-9]*)
  }
} INSERT AFTER .text;
