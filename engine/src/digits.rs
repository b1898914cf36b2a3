//! Takes the text of a number apart, for keys and for exact arithmetic alike.

/// For as many digits as are read in one step.
pub(crate) const POWERS_OF_TEN: [u64; 17] = {
    let (mut powers, mut count) = ([1; 17], 1);
    while count < powers.len() {
        powers[count] = 10 * powers[count - 1];
        count += 1;
    }
    powers
};

/// `DIGITS[.DIGITS]`, where either part may be empty.
pub(crate) struct Digits<'a> {
    pub integer: &'a [u8],
    pub fraction: &'a [u8],
    /// What follows the number.
    pub rest: &'a [u8],
}

impl<'a> Digits<'a> {
    #[inline]
    pub fn read(text: &'a [u8]) -> Self {
        let (integer, rest) = split_while(text, |byte| byte.is_ascii_digit());
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => split_while(rest, |byte| byte.is_ascii_digit()),
            _ => (&[][..], rest),
        };
        Self { integer, fraction, rest }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.integer.len() + self.fraction.len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = u8> + Clone {
        self.integer.iter().chain(self.fraction).copied()
    }
}

#[inline]
pub(crate) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    // Signs often come at random, so this has no branch on them.
    let first = text.first().copied().unwrap_or(0);
    (first == b'-', &text[usize::from((first == b'-') | (first == b'+'))..])
}

/// Reads `e[SIGN]DIGITS` and returns what follows. Anything else is an exponent of 0.
#[inline(always)]
pub(crate) fn split_exponent(text: &[u8]) -> (i64, &[u8]) {
    split_marked_exponent(b'e', text)
}

#[inline(always)]
pub(crate) fn split_marked_exponent(mark: u8, text: &[u8]) -> (i64, &[u8]) {
    let signed = match text {
        [first, signed @ ..] if first.to_ascii_lowercase() == mark => signed,
        _ => return (0, text),
    };
    let (negative, unsigned) = split_sign(signed);
    let (digits, rest) = split_while(unsigned, |byte| byte.is_ascii_digit());
    let value = digits.iter().fold(0, |value, d| (value * 10 + i64::from(d - b'0')).min(1 << 50));
    (if negative { -value } else { value }, if digits.is_empty() { text } else { rest })
}

/// Cuts `text` after the leading bytes that pass `test`.
#[inline]
pub(crate) fn split_while(text: &[u8], test: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !test(byte)).unwrap_or(text.len()))
}
