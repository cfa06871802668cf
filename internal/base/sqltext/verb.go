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

var verbs = []struct {
	verb  Verb
	words []string
}{
	{Query, []string{"SELECT", "FROM"}},
	{Explain, []string{"EXPLAIN"}},
	{Insert, []string{"INSERT"}},
	{Update, []string{"UPDATE"}},
	{Delete, []string{"DELETE"}},
	{Truncate, []string{"TRUNCATE"}},
	{Create, []string{"CREATE"}},
	{Alter, []string{"ALTER"}},
	{Drop, []string{"DROP"}},
	{Checkpoint, []string{"CHECKPOINT"}},
	{Begin, []string{"BEGIN", "START"}},
	{Commit, []string{"COMMIT", "END"}},
	{Rollback, []string{"ROLLBACK", "ABORT"}},
	{Other, []string{
		"ANALYZE", "ATTACH", "CALL", "COMMENT", "CONNECT", "COPY", "DEALLOCATE", "DETACH", "DISCONNECT", "EXECUTE", "EXPORT", "FORCE",
		"IMPORT", "INSTALL", "LOAD", "MERGE", "PRAGMA", "PREPARE", "RESET", "SET", "USE", "VACUUM",
	}},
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
	for _, candidate := range verbs {
		if s.IsAny(at, candidate.words...) && (!s.Is(0, "WITH") || candidate.verb >= Insert && candidate.verb <= Delete) {
			return candidate.verb, at
		}
	}
	return Query, at
}

// ChangesRows reports whether v inserts, updates or deletes.
func (v Verb) ChangesRows() bool { return v >= Insert && v <= Truncate }
