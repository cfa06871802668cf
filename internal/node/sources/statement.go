package sources

import (
	"regexp"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
)

// statement is a CREATE, ALTER or DROP SOURCE.
type statement struct {
	action           action
	name, connection string
	// An option is empty if it is to be removed.
	options map[string]string
	// ifPossible is IF EXISTS or IF NOT EXISTS.
	ifPossible, force bool
}

type action int

const (
	create action = iota
	drop
	pause
	resume
	restart
	set
)

var (
	errCreateSyntax = fault.Bad(fault.StateSyntax, "syntax error: write CREATE SOURCE [IF NOT EXISTS] name FROM connection WITH (options)")
	errAlterSyntax  = fault.Bad(fault.StateSyntax, "syntax error: write ALTER SOURCE name, and then PAUSE, RESUME, RESTART, SET (options) or RESET (names)")
	errDropSyntax   = fault.Bad(fault.StateSyntax, "syntax error: write DROP SOURCE [IF EXISTS] name [FORCE]")
)

func parse(s sqltext.Statement) (parsed statement, err error) {
	at := s.Skip(2, "IF", "EXISTS")
	if s.Is(0, "CREATE") {
		at = s.Skip(2, "IF", "NOT", "EXISTS")
	}
	parsed.ifPossible, parsed.name = at > 2, nameAt(s, at)
	rest, syntax := s.From(min(at+1, s.Len())), errAlterSyntax
	isSound := rest.Len() == 1
	switch {
	case s.Is(0, "CREATE"):
		parsed.action, parsed.connection, syntax = create, nameAt(rest, 1), errCreateSyntax
		if isSound = rest.Is(0, "FROM") && parsed.connection != "" && (rest.Len() == 2 || rest.Is(2, "WITH") && isList(rest, 3)); isSound && rest.Len() > 2 {
			parsed.options, err = readOptions(rest.Slice(4, rest.Len()-1), false)
		}
	case s.Is(0, "DROP"):
		parsed.action, parsed.force, syntax = drop, rest.Is(0, "FORCE"), errDropSyntax
		isSound = rest.Len() == rest.Skip(0, "FORCE")
	case rest.Is(0, "PAUSE"):
		parsed.action = pause
	case rest.Is(0, "RESUME"):
		parsed.action = resume
	case rest.Is(0, "RESTART"):
		parsed.action = restart
	default:
		if parsed.action, isSound = set, rest.IsAny(0, "SET", "RESET") && isList(rest, 1); isSound {
			parsed.options, err = readOptions(rest.Slice(2, rest.Len()-1), rest.Is(0, "RESET"))
		}
	}
	if !isSound || parsed.name == "" || !s.Is(1, "SOURCE") {
		return parsed, syntax
	}
	return parsed, err
}

// plainName can stand in a flag, a metric's label and a message. No URL is one, so none is ever repeated.
var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,62}$`)

// IsName reports whether a source or a connection can be called this.
func IsName(name string) bool { return plainName.MatchString(name) }

// nameAt returns "" unless a token is a name.
func nameAt(s sqltext.Statement, at int) string {
	if path, next := s.Name(at); len(path) == 1 && next == at+1 && IsName(path[0]) {
		return path[0]
	}
	return ""
}

// isList reports whether a statement ends with the brackets that open at a token, and they are not empty.
func isList(s sqltext.Statement, open int) bool {
	return s.Is(open, "(") && s.Closing(open) == s.Len()-1 && s.Len() > open+2
}

func readOptions(list sqltext.Statement, onlyNames bool) (map[string]string, error) {
	options := map[string]string{}
	for _, option := range list.Split(",") {
		name, value, isSound := option.Option(onlyNames)
		_, isRepeated := options[name]
		if !isSound || isRepeated {
			return nil, fault.Bad(fault.StateSyntax, "syntax error in the option %s: give each once, as name='value', or with RESET as a name", fault.Excerpt(name))
		}
		options[name] = value
	}
	return options, nil
}
