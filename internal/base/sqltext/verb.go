package sqltext

// Verb says what a statement does.
type Verb uint8

// The verbs. Query includes whatever is not recognised, so that the parser reports it.
const (
	Query Verb = iota
	Explain
	Insert
	Update
	Delete
	Truncate
	Create
	Alter
	Drop
	Checkpoint
	Begin
	Commit
	Rollback
	// Other is a statement of DuckDB that tarn does not run.
	Other
)

var verbs = [...][]string{
	Query:      {"SELECT", "FROM"},
	Explain:    {"EXPLAIN"},
	Insert:     {"INSERT"},
	Update:     {"UPDATE"},
	Delete:     {"DELETE"},
	Truncate:   {"TRUNCATE"},
	Create:     {"CREATE"},
	Alter:      {"ALTER"},
	Drop:       {"DROP"},
	Checkpoint: {"CHECKPOINT"},
	Begin:      {"BEGIN", "START"},
	Commit:     {"COMMIT", "END"},
	Rollback:   {"ROLLBACK", "ABORT"},
	Other: {
		"ANALYZE", "ATTACH", "CALL", "COMMENT", "CONNECT", "COPY", "DEALLOCATE", "DETACH", "DISCONNECT", "EXECUTE", "EXPORT", "FORCE",
		"IMPORT", "INSTALL", "LOAD", "MERGE", "PRAGMA", "PREPARE", "RESET", "SET", "USE", "VACUUM",
	},
}

// Verb returns what the statement does, and the index of the keyword that says so.
func (s Statement) Verb() (Verb, int) {
	at := 0
	if s.Is(0, "FORCE", "CHECKPOINT") {
		at = 1
	} else if s.Is(0, "WITH") {
		// The statement proper starts after the bracket that ends the last common table expression.
		for at = 1; at < s.Len(); at++ {
			if s.Tokens[at].Depth == s.Tokens[0].Depth && s.Is(at-1, ")") && !s.IsAny(at, ",", "AS", "USING") {
				break
			}
		}
	}
	for i, words := range verbs {
		if verb := Verb(i); s.IsAny(at, words...) && (!s.Is(0, "WITH") || verb >= Insert && verb <= Delete) {
			return verb, at
		}
	}
	return Query, at
}

// ChangesRows reports whether v inserts, updates or deletes.
func (v Verb) ChangesRows() bool { return v >= Insert && v <= Truncate }
