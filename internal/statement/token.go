package statement

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Kind is a class of tokens.
type Kind int

// The kinds.
const (
	End      Kind = iota // what lies past the last token
	Word                 // a keyword or a bare name
	Quoted               // a "name"
	String               // a 'literal'
	Number               // with no sign
	Symbol               // any other character
	Unclosed             // a quote or comment that runs to the end
)

// A Token is a piece of SQL, cut by DuckDB's rules.
type Token struct {
	Kind       Kind
	Value      string // without quotes
	Start, End int    // in bytes
}

// Is reports whether the token is one of these keywords or symbols.
func (t Token) Is(words ...string) bool {
	for _, word := range words {
		if (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Value, word) {
			return true
		}
	}
	return false
}

// IsName reports whether the token can be a part of a table's name.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted || t.Kind == String }

// Nesting is 1 for an opening bracket, -1 for a closing one, and else 0.
func (t Token) Nesting() int {
	switch {
	case t.Is("(", "[", "{"):
		return 1
	case t.Is(")", "]", "}"):
		return -1
	}
	return 0
}

// Tokens are indexed with At, so that looking ahead or back needs no check.
type Tokens []Token

// At returns token i, or one of kind End.
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

var (
	numberPattern = regexp.MustCompile(`^[0-9][0-9_]*(\.[0-9_]*)?([eE][+-]?[0-9]+)?`)
	dollarPattern = regexp.MustCompile(`^\$([\pL_][\pL0-9_]*)?\$`)
)

// Lex cuts SQL into tokens, leaving out space and comments.
func Lex(sql string) Tokens {
	var tokens Tokens
	for i := 0; i < len(sql); {
		kind, value, n := next(sql[i:])
		if kind != End {
			tokens = append(tokens, Token{kind, value, i, i + n})
		}
		i += n
	}
	return tokens
}

// next reads n bytes from the start of s. Their kind is End if they mean nothing.
func next(s string) (kind Kind, value string, n int) {
	r, n := utf8.DecodeRuneInString(s)
	switch {
	case isSpace(r):
		return End, "", n
	case strings.HasPrefix(s, "--"):
		return End, "", indexOrEnd(s, func(r rune) bool { return r == '\n' || r == '\r' })
	case strings.HasPrefix(s, "/*"):
		return comment(s)
	case r == '"':
		return quoted(Quoted, s, 0)
	case r == '\'':
		return quoted(String, s, 0)
	case (r == 'e' || r == 'E') && strings.HasPrefix(s[1:], "'"):
		return quoted(String, s, 1)
	case r == '$' && dollarPattern.MatchString(s):
		tag := dollarPattern.FindString(s)
		if body, _, ok := strings.Cut(s[len(tag):], tag); ok {
			return String, body, len(body) + 2*len(tag)
		}
		return Unclosed, "", len(s)
	case r >= '0' && r <= '9':
		value = numberPattern.FindString(s)
		return Number, value, len(value)
	case r != '$' && inWord(r):
		n = indexOrEnd(s, func(r rune) bool { return !inWord(r) })
		return Word, s[:n], n
	}
	return Symbol, s[:n], n
}

func isSpace(r rune) bool {
	return unicode.IsSpace(r) || r >= '\u200B' && r <= '\u200F' || r == '\u2060' || r == '\uFEFF'
}

func inWord(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && !isSpace(r)
}

func indexOrEnd(s string, stop func(rune) bool) int {
	if i := strings.IndexFunc(s, stop); i >= 0 {
		return i
	}
	return len(s)
}

func comment(s string) (Kind, string, int) {
	for i, depth := 0, 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			if depth--; depth == 0 {
				return End, "", i + 2
			}
			i++
		}
	}
	return Unclosed, "", len(s)
}

// quoted reads from the quote at s[open]. A prefix before it, as in E'…', makes
// a backslash hide the next character.
func quoted(kind Kind, s string, open int) (Kind, string, int) {
	quote := s[open : open+1]
	for i := open + 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && open > 0, strings.HasPrefix(s[i:], quote+quote):
			i++
		case s[i] == quote[0]:
			return kind, strings.ReplaceAll(s[open+1:i], quote+quote, quote), i + 1
		}
	}
	return Unclosed, "", len(s)
}
