//! Finds the pipelines in shell text, and where each of their stages starts and ends.
//!
//! It reads as much of bash's grammar as that takes, and gives up on anything else.

use std::{mem, ops::Range};

use bstr::ByteSlice;

/// Deeper nesting is given up on, to spare the stack.
const MAX_DEPTH: usize = 100;

/// The places of a pipeline's stages in the text. A lone command is a pipeline of one stage.
pub(super) type Pipeline = Vec<Range<usize>>;

#[derive(Default)]
pub(super) struct Pipelines {
    /// The one that ends the text, if its status is simply the shell's.
    pub last: Pipeline,
    /// All the others, at any depth.
    pub others: Vec<Pipeline>,
}

/// `None` if the text is malformed, or uses syntax that is not known here.
pub(super) fn find(text: &[u8]) -> Option<Pipelines> {
    let mut parser =
        Parser { text, at: 0, depth: 0, found: Vec::new(), here_documents: Vec::new() };
    let last = parser.list(End::Text)?;
    Some(Pipelines { last, others: parser.found })
}

/// What ends a list of commands.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Text,
    Parenthesis,
    Keyword(&'static [u8]),
    /// `;;` or its kin, or the `esac` that follows the last branch.
    Branch,
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
    found: Vec<Pipeline>,
    /// The closing words of the documents that start on the next line.
    here_documents: Vec<Vec<u8>>,
}

impl<'a> Parser<'a> {
    /// Reads commands up to `end`, and returns the last pipeline if its status is the list's.
    fn list(&mut self, end: End) -> Option<Pipeline> {
        self.descend()?;
        let mut last = Pipeline::new();
        loop {
            self.skip_blank_lines();
            if self.take_end(end) {
                self.depth -= 1;
                return Some(last);
            }
            if ["then", "elif", "else", "do"].iter().any(|word| self.take_keyword(word.as_bytes()))
            {
                continue;
            }
            let is_negated = self.take_keyword(b"!");
            if self.take_keyword(b"time") {
                self.take_keyword(b"-p");
            }
            let pipeline = self.pipeline()?;
            self.found.push(mem::take(&mut last));
            let is_background = !self.take(b"&&") && !self.take(b"||") && self.take(b"&");
            if !self.rest().starts_with(b";;") && !self.rest().starts_with(b";&") {
                self.take(b";");
            }
            if is_negated || is_background {
                self.found.push(pipeline);
            } else {
                last = pipeline;
            }
        }
    }

    fn inner_list(&mut self, end: End) -> Option<()> {
        let last = self.list(end)?;
        self.found.push(last);
        Some(())
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())
    }

    fn take_end(&mut self, end: End) -> bool {
        match end {
            End::Text => self.rest().is_empty(),
            End::Parenthesis => self.take(b")"),
            End::Keyword(word) => self.take_keyword(word),
            End::Branch => {
                self.take(b";;&")
                    || self.take(b";;")
                    || self.take(b";&")
                    || self.at_keyword(b"esac")
            }
        }
    }

    fn pipeline(&mut self) -> Option<Pipeline> {
        let mut stages = vec![self.stage()?];
        while !self.rest().starts_with(b"||") && (self.take(b"|&") || self.take(b"|")) {
            self.skip_blank_lines();
            stages.push(self.stage()?);
        }
        Some(stages)
    }

    /// Reads one command, and the blanks after it.
    fn stage(&mut self) -> Option<Range<usize>> {
        self.skip_blanks();
        let start = self.at;
        let is_function = self.take_keyword(b"function");
        let is_compound = self.compound_command()?;
        let mut end = self.at;
        loop {
            self.skip_blanks();
            // After a compound command come only redirections, or a word of the outer one.
            let is_redirection = matches!(self.peek(), Some(b'<' | b'>' | b'&' | b'0'..=b'9'));
            if is_compound && !is_redirection || self.word()?.is_empty() {
                break;
            }
            end = self.at;
            if is_function {
                self.skip_blanks();
                break;
            }
        }
        // A function's name counts as a command, and so does its body after it.
        if !is_compound && self.take(b"(") {
            self.skip_blanks();
            self.take(b")").then_some(())?;
        }
        (end > start).then_some(start..end)
    }

    /// Reads one if it starts here, and returns whether it did.
    fn compound_command(&mut self) -> Option<bool> {
        if self.take(b"((") {
            self.skip_parentheses(2)?;
        } else if self.take(b"(") {
            self.inner_list(End::Parenthesis)?;
        } else if self.take_keyword(b"{") {
            self.inner_list(End::Keyword(b"}"))?;
        } else if self.take_keyword(b"if") {
            self.inner_list(End::Keyword(b"fi"))?;
        } else if self.take_keyword(b"while") || self.take_keyword(b"until") {
            self.inner_list(End::Keyword(b"done"))?;
        } else if self.take_keyword(b"for") || self.take_keyword(b"select") {
            // After the variable's name, `in` and its words read as a command.
            self.skip_blanks();
            self.word()?;
            self.skip_blanks();
            self.take(b";");
            self.inner_list(End::Keyword(b"done"))?;
        } else if self.take_keyword(b"case") {
            self.case()?;
        } else if self.take_keyword(b"[[") {
            self.skip_words_through(|parser| parser.take_keyword(b"]]"))?;
        } else if self.at_keyword(b"coproc") {
            return None;
        } else {
            return Some(false);
        }
        Some(true)
    }

    fn case(&mut self) -> Option<()> {
        self.skip_blanks();
        self.word()?;
        self.skip_blank_lines();
        self.take_keyword(b"in").then_some(())?;
        loop {
            self.skip_blank_lines();
            if self.take_keyword(b"esac") {
                return Some(());
            }
            self.skip_words_through(|parser| parser.take(b")"))?;
            self.inner_list(End::Branch)?;
        }
    }

    /// Skips a test or a pattern, where `|` is no pipe.
    fn skip_words_through(&mut self, take_end: impl Fn(&mut Self) -> bool) -> Option<()> {
        loop {
            self.skip_blank_lines();
            if take_end(self) {
                return Some(());
            }
            if self.word()?.is_empty() {
                self.next()?;
            }
        }
    }

    /// Reads a word, which is empty before an operator. Redirections count as words.
    fn word(&mut self) -> Option<&'a [u8]> {
        let start = self.at;
        loop {
            match self.rest() {
                [b'<', b'<', b'<', ..] => self.at += 3,
                [b'<', b'<', ..] => self.note_here_document()?,
                [b'<' | b'>', b'(', ..] => {
                    self.at += 2;
                    self.inner_list(End::Parenthesis)?;
                }
                [b'<' | b'>', b'&', ..] | [b'>', b'|', ..] | [b'&', b'>', ..] => self.at += 2,
                // An array, or an extended pattern.
                [b'=' | b'?' | b'*' | b'+' | b'@' | b'!', b'(', ..] => {
                    self.at += 2;
                    self.skip_parentheses(1)?;
                }
                [byte, ..] if !ends_word(*byte) => self.skip_element()?,
                _ => return Some(&self.text[start..self.at]),
            }
        }
    }

    /// Skips one byte, or the whole of a quotation or expansion that starts with it.
    fn skip_element(&mut self) -> Option<()> {
        if self.take(b"'") {
            self.at += self.rest().find_byte(b'\'')? + 1;
        } else if self.take(b"$'") {
            self.skip_escaped_through(b'\'')?;
        } else if self.take(b"\"") {
            self.skip_through(b"\"", Self::skip_quoted_element)?;
        } else {
            self.skip_quoted_element()?;
        }
        Some(())
    }

    /// The same between double quotes, where other quotes mean nothing.
    fn skip_quoted_element(&mut self) -> Option<()> {
        if self.take(b"$((") {
            self.skip_parentheses(2)
        } else if self.take(b"$(") {
            self.inner_list(End::Parenthesis)
        } else if self.take(b"${") {
            self.skip_through(b"}", Self::skip_element)
        } else if self.take(b"$[") {
            self.skip_through(b"]", Self::skip_element)
        } else if self.take(b"`") {
            self.skip_escaped_through(b'`')
        } else if self.take(b"$$") {
            Some(())
        } else {
            self.take(b"\\");
            self.next().map(drop)
        }
    }

    fn skip_through(&mut self, end: &[u8], skip_one: fn(&mut Self) -> Option<()>) -> Option<()> {
        self.descend()?;
        while !self.take(end) {
            skip_one(self)?;
        }
        self.depth -= 1;
        Some(())
    }

    fn skip_escaped_through(&mut self, end: u8) -> Option<()> {
        while !self.take(&[end]) {
            self.take(b"\\");
            self.next()?;
        }
        Some(())
    }

    fn skip_parentheses(&mut self, mut open: usize) -> Option<()> {
        self.descend()?;
        while open > 0 {
            if self.take(b"(") {
                open += 1;
            } else if self.take(b")") {
                open -= 1;
            } else {
                self.skip_element()?;
            }
        }
        self.depth -= 1;
        Some(())
    }

    fn note_here_document(&mut self) -> Option<()> {
        self.take(b"<<");
        self.take(b"-");
        self.skip_blanks();
        let start = self.at;
        while self.peek().is_some_and(|byte| !ends_word(byte) && !b"<>".contains(&byte)) {
            self.skip_element()?;
        }
        let mut closing_word = self.text[start..self.at].to_vec();
        closing_word.retain(|byte| !br#"'"\"#.contains(byte));
        self.here_documents.push(closing_word);
        Some(())
    }

    /// Skips blanks and a comment, but not the end of the line.
    fn skip_blanks(&mut self) {
        while self.take(b" ") || self.take(b"\t") || self.take(b"\\\n") {}
        if self.peek() == Some(b'#') {
            self.at += self.rest().find_byte(b'\n').unwrap_or(self.rest().len());
        }
    }

    fn skip_blank_lines(&mut self) {
        self.skip_blanks();
        while self.take(b"\n") {
            for closing_word in mem::take(&mut self.here_documents) {
                for line in self.rest().lines_with_terminator() {
                    self.at += line.len();
                    let line = line.strip_suffix(b"\n").unwrap_or(line);
                    if line.trim_start_with(|c| c == '\t') == closing_word {
                        break;
                    }
                }
            }
            self.skip_blanks();
        }
    }

    fn at_keyword(&mut self, word: &[u8]) -> bool {
        self.skip_blanks();
        let Some(after) = self.rest().strip_prefix(word) else { return false };
        after.first().is_none_or(|&byte| ends_word(byte) || b"<>".contains(&byte))
    }

    fn take_keyword(&mut self, word: &[u8]) -> bool {
        self.at_keyword(word) && self.take(word)
    }

    fn take(&mut self, expected: &[u8]) -> bool {
        let is_there = self.rest().starts_with(expected);
        if is_there {
            self.at += expected.len();
        }
        is_there
    }

    fn next(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.at += 1;
        Some(byte)
    }

    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }
}

fn ends_word(byte: u8) -> bool {
    b" \t\n|&;()".contains(&byte)
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};

    use super::*;

    /// The stages that write to a later one.
    fn piped_stages(text: &str) -> Option<Vec<&str>> {
        let Pipelines { last, others } = find(text.as_bytes())?;
        let mut stages = Vec::new();
        for pipeline in others.iter().chain([&last]) {
            stages.extend(pipeline.iter().rev().skip(1).cloned());
        }
        stages.sort_by_key(|stage| stage.start);
        Some(stages.into_iter().map(|stage| &text[stage]).collect())
    }

    #[test]
    fn stages_are_found_at_any_depth() {
        for (text, expected) in [
            ("a | b -x|c", &["a", "b -x"][..]),
            ("a 2>&1 |& b && c &>f |\n d # e | f", &["a 2>&1", "c &>f"]),
            ("while a | b; do c; done <f | d", &["while a | b; do c; done <f", "a"]),
            ("for x do a | b; done; for ((;;)); do c | d; done", &["a", "c"]),
            ("for x; do a | b; done; for y in c; do d | e; done", &["a", "d"]),
            ("if { a | b; } then (c | d) fi", &["a", "c"]),
            ("f() { a | b; }; function g { c | d; }; ! time -p f | g", &["a", "c", "f"]),
            ("case $x in a|b) c | d;; (e) f | g\nesac", &["c", "f"]),
            ("x=\"$(a ')' | b)\" c >(d | e)", &["a ')'", "d"]),
            ("a <<-'E' | b\n it's | c\n\tE\nd | e", &["a <<-'E'", "d"]),
        ] {
            assert_eq!(piped_stages(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn not_every_bar_is_a_pipe() {
        for text in [
            r#"a '|' "|\"|" \| $'\'|' `b | c` ${x//|/} $((1 | 2)) $[1|2] @(a|b) >|f || b"#,
            "[[ $x =~ (a|b) || c ]] && ((1 | 2))",
            "x=(a '|'); b <<<'|'",
        ] {
            assert_eq!(piped_stages(text), Some(Vec::new()), "{text}");
        }
    }

    #[test]
    fn malformed_text_is_given_up_on() {
        for text in ["a | 'b", "| a", "a |", "if a | b", "a | b)", &"$(".repeat(100_000)] {
            assert_eq!(piped_stages(text), None);
        }
    }

    #[test]
    fn any_text_gives_stages_inside_it_or_none() {
        let pieces = "a,a, , ,|,|,&,;,;;,\n,(,),{ ,},',\",`,\\,$,<<,>,#,=,if ,fi,case ,in ,esac,\
                      for ,do ,done,[[ ,]],! ,function ";
        let pieces: Vec<_> = pieces.split(',').collect();
        let mut rng = SmallRng::seed_from_u64(1);
        for length in (0..12).cycle().take(30_000) {
            let text: String = (0..length).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
            assert!(piped_stages(&text).into_iter().flatten().all(|stage| !stage.is_empty()));
        }
    }
}
