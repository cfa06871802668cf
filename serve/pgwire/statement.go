package pgwire

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/serve/pgwire/internal/dialect"
	"tarn/serve/pgwire/internal/values"
	"tarn/sqlexec"
)

// statement is one statement in tarn's SQL. One that is prepared is immutable.
type statement struct {
	sqltext.Statement
	verb sqltext.Verb
	// show marks a query that the client wrote as SHOW.
	show bool
	// It holds for as long as catalog does, and settings too unless that is nil.
	catalog  *schema.Catalog
	settings *settings

	params []values.Wire
	// names holds what the text calls each parameter, and "" for one that it does not use.
	names   []string
	columns []schema.Field
	// These were found for the translation described, and hold while the definitions in uses do.
	described string
	uses      *schema.Catalog
}

// forEngine reports whether the statement is neither empty nor about the session.
func (s *statement) forEngine() bool { return s.Len() > 0 && commandOf(s.Statement) == nil }

// translate rewrites a statement of the client's.
func (c *session) translate(source sqltext.Statement) (statement, error) {
	s := statement{Statement: source, show: source.Is(0, "SHOW"), catalog: c.engine.Store.Head().Catalog}
	if s.forEngine() {
		translated, personal, err := dialect.Translate(source, s.catalog, c)
		if err != nil {
			return s, err
		}
		if s.Statement = translated; personal {
			s.settings = c.settings
		}
	}
	s.verb, _ = s.Verb()
	return s, nil
}

func (c *session) current(s *statement) bool {
	return s.catalog == c.engine.Store.Head().Catalog && (s.settings == nil || s.settings == c.settings)
}

// prepare translates and describes the text of a Parse message.
func (c *session) prepare(text string, declared []values.OID) (*statement, error) {
	key := append([]byte(text), 0)
	for _, oid := range declared {
		key = binary.BigEndian.AppendUint32(key, oid)
	}
	known := c.server.statements.get(key)
	if known != nil && c.current(known) {
		return known, c.checkNotFailed(known.Statement)
	}
	script, err := sqltext.Lex(nil, key[:len(text)])
	if err != nil {
		return nil, err
	}
	parts := append(script.Split(";"), sqltext.Statement{})
	if len(parts) > 2 {
		return nil, fault.Bad(fault.StateSyntax, "cannot insert multiple commands into a prepared statement")
	}
	if err := c.checkNotFailed(parts[0]); err != nil {
		return nil, err
	}
	if parts[0].Is(0, "WITH", "RECURSIVE", "TYPEINFO_TREE") && len(declared) == 0 {
		if parts[0], declared, err = asyncpgTypeQuery(parts[0]); err != nil {
			return nil, err
		}
	}
	s, err := c.translate(parts[0])
	if err != nil {
		return nil, err
	}
	if known != nil && known.uses != nil && s.catalog.Includes(known.uses) && known.described == s.String() {
		catalog, settings := s.catalog, s.settings
		s = *known
		s.catalog, s.settings = catalog, settings
	} else if err := c.findTypes(&s, declared); err != nil {
		return nil, err
	}
	// The columns of a PIVOT follow the rows, and not only the catalog.
	if s.settings == nil && !bytes.Contains(bytes.ToUpper(key), []byte("PIVOT")) {
		c.server.statements.put(key, &s)
	}
	return &s, nil
}

// asyncpgTypeQuery adapts the query by which asyncpg learns of an array's type. Until it has the answer,
// the only arrays that it can send or read are oid[] and text[], and it reads a "char" as bytes.
func asyncpgTypeQuery(query sqltext.Statement) (_ sqltext.Statement, declared []values.OID, err error) {
	const columns = "encode(kind) AS kind, encode(elemdelim) AS elemdelim, attrtypoids::VARCHAR[] AS attrtypoids"
	query, err = sqltext.Lex(nil, []byte("SELECT * REPLACE ("+columns+") FROM ("+query.String()+") ORDER BY depth DESC"))
	return query, []values.OID{pgtype.OIDArrayOID}, err
}

// findTypes fills in a statement's parameters and columns, and casts the parameters that need it.
func (c *session) findTypes(s *statement, declared []values.OID) error {
	count := len(declared)
	for i := range s.Len() {
		if count = max(count, s.ParameterNumber(i)); s.Kind(i) == sqltext.Parameter && s.ParameterNumber(i) == 0 {
			return fault.Bad(fault.StateSyntax, "syntax error at %q: parameters are written $1, $2 and so on", fault.Excerpt(s.Token(i)))
		}
	}
	signature := sqlexec.Signature{Params: make([]sqlexec.Param, count)}
	s.params = make([]values.Wire, count)
	for i, oid := range declared {
		wire, known := values.Find(oid)
		if !known && oid != 0 && oid != pgtype.UnknownOID {
			return fault.Unsupported("parameter $%d has the type with OID %d, which tarn lacks; send it as text", i+1, oid)
		}
		// Drivers declare as text whatever they have a string for, so that takes its type from its place.
		if s.params[i] = wire; known && (wire.IsArray || wire.Kind != schema.Varchar) {
			signature.Params[i] = sqlexec.Param{Type: wire.Native(), Imposed: true}
		}
	}
	if s.forEngine() {
		ctx, done := c.waiting()
		defer done()
		var err error
		if signature, err = c.engine.Describe(ctx, s.Statement, signature.Params); err != nil {
			return err
		}
	}
	s.columns, s.described, s.uses = signature.Columns, s.String(), signature.Catalog
	for i := range s.params {
		if s.params[i].Type == nil {
			s.params[i] = values.WireOf(&signature.Params[i].Type)
		}
	}
	return s.respellParams(signature)
}

// respellParams closes the gaps in the parameters' numbers, which DuckDB does not take, and casts
// those whose values do not carry their types.
func (s *statement) respellParams(signature sqlexec.Signature) (err error) {
	s.names = make([]string, len(s.params))
	for i := range s.Len() {
		if number := s.ParameterNumber(i); number > 0 {
			s.names[number-1] = "used"
		}
	}
	for i, used := 0, 0; i < len(s.names); i++ {
		if s.names[i] != "" {
			used++
			s.names[i] = strconv.Itoa(used)
		}
	}
	edits, inserted := map[int]string{}, s.insertedValues()
	for i := range s.Len() {
		if number := s.ParameterNumber(i); number > 0 {
			name, param, wire := "$"+s.names[number-1], signature.Params[number-1], s.params[number-1]
			edits[i] = withCast(name, param, signature.Narrow, inserted(i))
			isText := wire.Kind == schema.Varchar && param.Type.Kind != schema.Varchar
			if edits[i] == name && isText && param.Whole && !inserted(i) {
				edits[i] = fromText(name, param.Type)
			}
			// DuckDB's bare NUMERIC would round the value to three places.
			switch kind := wire.Kind; {
			case !s.Is(i+1, "::", "NUMERIC") || s.IsAny(i+3, "(", "["):
			case kind == schema.Decimal:
				edits[i+1], edits[i+2] = "", ""
			default:
				edits[i+2] = dialect.AnyNumeric
			}
		}
	}
	if len(edits) > 0 {
		s.Statement, err = sqltext.Lex(nil, []byte(s.Edited(edits)))
	}
	return err
}

// insertedValues returns a test of whether a token is a whole value in a row of INSERT … VALUES.
func (s *statement) insertedValues() func(at int) bool {
	start, end := s.Find(0, "VALUES"), min(s.Find(0, "ON", "CONFLICT"), s.Find(0, "RETURNING"))
	return func(at int) bool {
		return s.verb == sqltext.Insert && start < at && at < end && s.Tokens[at].Depth == 1 &&
			s.IsAny(at-1, "(", ",") && s.IsAny(at+1, ")", ",")
	}
}

// withCast makes a parameter's value take the type that it was described with. Without a cast, DuckDB
// would type the statement anew from the values. An inserted value is cast to its column's type
// anyway, and a long INSERT is much quicker without casts.
func withCast(name string, param sqlexec.Param, narrow, inserted bool) string {
	switch kind := values.WireOf(&param.Type).Kind; {
	case kind == schema.JSON && param.Type.Kind.IsNested():
		return "(" + name + "::JSON::" + param.Type.String() + ")"
	case kind == schema.Decimal, kind == schema.Boolean, kind == schema.Varchar, kind.IsInteger() && !narrow:
		return name
	case inserted && !param.Imposed && !kind.IsInteger():
		return name
	}
	return "(" + name + "::" + param.Type.String() + ")"
}

// fromText casts a number or a truth value that the driver has declared as text. A fraction may have
// more places than its column.
func fromText(name string, to schema.Type) string {
	const digits, places = 38, 10
	if to.Kind == schema.Decimal {
		to.Precision, to.Scale = digits, max(to.Scale, min(places, digits-to.Precision+to.Scale))
	}
	return "(" + name + "::" + to.String() + ")"
}

func (s *statement) size() int {
	return 256 + len(s.Source) + 16*s.Len() + 16*len(s.params) + 64*len(s.columns)
}

// statementCache spares DuckDB the clients that parse a statement anew for each run.
type statementCache struct {
	mu     sync.RWMutex
	byText map[string]*statement
	bytes  int
}

const maxCachedBytes = 16 << 20

func (cache *statementCache) get(key []byte) *statement {
	cache.mu.RLock()
	defer cache.mu.RUnlock()
	return cache.byText[string(key)]
}

// put makes room by dropping statements at random.
func (cache *statementCache) put(key []byte, s *statement) {
	size := len(key) + s.size()
	if size > maxCachedBytes/64 {
		return
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.byText == nil {
		cache.byText = map[string]*statement{}
	}
	if old := cache.byText[string(key)]; old != nil {
		cache.bytes -= len(key) + old.size()
	}
	cache.byText[string(key)], cache.bytes = s, cache.bytes+size
	for text, victim := range cache.byText {
		if cache.bytes <= maxCachedBytes {
			break
		}
		cache.bytes -= len(text) + victim.size()
		delete(cache.byText, text)
	}
}

// ViewColumns is for the dialect.
func (c *session) ViewColumns(view *schema.View) ([]schema.Field, error) {
	s, err := c.prepare("FROM main."+schema.Quote(view.Name), nil)
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.columns, nil
}
