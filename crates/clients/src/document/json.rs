//! JSON with comments and trailing commas.

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions};

use super::{Content, ErrorAt, Node};

pub(crate) fn syntax(is_lenient: bool) -> ParseOptions {
    ParseOptions {
        allow_comments: is_lenient,
        allow_trailing_commas: is_lenient,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

pub(super) fn parse(text: &str, is_lenient: bool) -> Result<Node, ErrorAt> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &syntax(is_lenient));
    let parsed = parsed.map_err(|error| ErrorAt(error.range().start, format!("not valid JSON: {}", error.kind())))?;
    Ok(parsed.value.map_or(Node::new(0..0, Content::Map(Vec::new())), node))
}

fn node(value: Value) -> Node {
    let span = value.start()..value.end();
    let content = match value {
        Value::NullKeyword(_) => Content::Null,
        Value::StringLit(string) => Content::Scalar(string.value.into_owned()),
        Value::NumberLit(number) => Content::Scalar(number.value.to_owned()),
        Value::BooleanLit(flag) => Content::Flag(flag.value),
        Value::Array(array) => Content::List(array.elements.into_iter().map(node).collect()),
        Value::Object(object) => {
            let members = object.properties.into_iter();
            let pair = |member: ObjectProp| {
                let key = member.name.start()..member.name.end();
                (member.name.into_string(), Node { key, ..node(member.value) })
            };
            Content::Map(members.map(pair).collect())
        }
    };
    Node::new(span, content)
}

/// The text with blanks for its comments and trailing commas, so that a strict reader finds all else where it was.
pub fn without_comments(text: &str) -> Option<String> {
    let (mut scanner, mut plain, mut comma) =
        (Scanner::new(text, &ScannerOptions::default()), text.as_bytes().to_vec(), None);
    while let Some(token) = scanner.scan().ok()? {
        let range = scanner.token_start()..scanner.token_end();
        let blank = match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => Some(range),
            Token::CloseBrace | Token::CloseBracket => comma.take(),
            token => {
                comma = (token == Token::Comma).then_some(range);
                None
            }
        };
        plain[blank.unwrap_or_default()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    String::from_utf8(plain).ok()
}
