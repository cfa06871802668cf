package suite

import (
	"slices"
	"strings"

	"tarn/internal/base/sqltext"
)

var (
	// These depend on the way in which the work was shared out.
	estimates = strings.Fields("APPROX_QUANTILE APPROX_TOP_K RESERVOIR_QUANTILE")
	// These also have those that depend on chance or the clock.
	unsteadyFunctions = slices.Concat(estimates,
		strings.Fields("RANDOM UUID UUIDV4 UUIDV7 GEN_RANDOM_UUID NOW TODAY AGO GET_CURRENT_TIMESTAMP"))
	unsteadyWords = strings.Fields(`CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP TABLESAMPLE
		ROWID SUMMARIZE`)
	// These depend on the order of their rows, or choose among ties.
	orderedFunctions = strings.Fields(`ANY_VALUE ARBITRARY FIRST LAST LIST ARRAY_AGG STRING_AGG GROUP_CONCAT LISTAGG
		JSON_GROUP_ARRAY JSON_GROUP_OBJECT MODE ARG_MIN ARG_MAX ARGMIN ARGMAX MIN_BY MAX_BY ROW_NUMBER NTILE LAG LEAD
		FIRST_VALUE LAST_VALUE NTH_VALUE`)
)

// A looseToken is a place where SQL allows more than one answer.
type looseToken struct {
	at   int
	what string
}

// looseTokens counts among them every LIMIT, since it may cut through rows that tie.
func (s Statement) looseTokens() []looseToken {
	return findLoose(s.tokens, s.tokens.Len(), s.looseSources)
}

// findLoose looks at the tokens before end.
func findLoose(s sqltext.Statement, end int, sources map[string]string) (found []looseToken) {
	for i := range end {
		word, isCall := strings.ToLower(s.Unquoted(i)), s.Is(i+1, "(")
		what := ""
		switch {
		case s.Kind(i) != sqltext.Word && s.Kind(i) != sqltext.QuotedName:
		case isCall && s.IsAny(i, unsteadyFunctions...), isCall && s.IsAny(i, orderedFunctions...) && !sortsItself(s, i):
			what = word + "()"
		case s.IsAny(i, unsteadyWords...):
			what = word
		case s.Is(i, "USING", "SAMPLE"), s.Is(i, "DISTINCT", "ON"):
			what = strings.ToUpper(word + " " + s.Unquoted(i+1))
		case s.Is(i, "ROWS") && (s.IsAny(i+1, "BETWEEN", "UNBOUNDED") || s.Is(i+2, "PRECEDING")):
			what = "a frame of ROWS"
		case startsLimit(s, i):
			what = "an inner " + strings.ToUpper(word)
		default:
			what = sources[word]
		}
		if what != "" {
			found = append(found, looseToken{i, what})
		}
	}
	return found
}

// sortsItself reports a call such as list(x ORDER BY x), in which ties make no difference.
func sortsItself(s sqltext.Statement, call int) bool {
	inside := s.Slice(call+2, s.Closing(call+1))
	inside = inside.From(inside.Skip(0, "DISTINCT"))
	order := inside.Find(0, "ORDER", "BY")
	if order == inside.Len() {
		return false
	}
	value := inside.Slice(0, min(order, inside.Find(0, ",")))
	return value.String() == withoutDirection(inside.From(order+2)).String()
}

// looseColumns finds the columns that the tokens bear on. ok is false if they may also decide which rows there are.
func (o outline) looseColumns(tokens []looseToken, columns []column) (loose []int, ok bool) {
	list := o.Slice(o.listStart, o.listEnd)
	items := list.Split(",")
	if len(items) != len(columns) || list.Is(0, "DISTINCT") {
		return nil, false
	}
	keys, _, _ := o.sortKeys(columns)
	for _, token := range tokens {
		start := o.Tokens[token.at].Start
		i := slices.IndexFunc(items, func(item sqltext.Statement) bool {
			return item.Tokens[0].Start <= start && start <= item.Tokens[item.Len()-1].Start
		})
		if i < 0 || slices.Contains(keys, i) || o.namesOutside(items[i], columns[i].Name) {
			return nil, false
		}
		// Anything but an aggregate may be what the rows are grouped by.
		isAggregate := o.IsAny(token.at, orderedFunctions...) || o.IsAny(token.at, estimates...)
		hasSubquery := strings.Contains(strings.ToUpper(items[i].String()), "FROM")
		if o.Find(0, "GROUP", "BY") < o.Len() && (!isAggregate || hasSubquery) {
			return nil, false
		}
		loose = append(loose, i)
	}
	return loose, true
}

// namesOutside reports whether the query has a name in another place than one item of its select list.
func (o outline) namesOutside(item sqltext.Statement, name string) bool {
	for i, token := range o.Tokens {
		if strings.EqualFold(o.Unquoted(i), name) && !slices.Contains(item.Tokens, token) {
			return true
		}
	}
	return false
}
