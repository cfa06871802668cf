package peer

import (
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

const (
	selectStatement = "select"
	upsertStatement = "upsert"
	updateStatement = "update"
)

// postgresStatements are prepared on every connection.
var postgresStatements = map[string]string{
	selectStatement: "SELECT * FROM kv WHERE id = $1",
	upsertStatement: "INSERT INTO kv VALUES ($1, $2, $3, $4) " +
		"ON CONFLICT (id) DO UPDATE SET name = excluded.name, amount = excluded.amount, ts = excluded.ts",
	updateStatement: "UPDATE kv SET amount = $2, ts = $3 WHERE id = $1",
}

// appendRow appends the row in the binary form of Postgres.
func appendRow(r kv.Row, dst []byte) []byte {
	var name [24]byte
	return appendChanges(r, appendText(appendInt64(appendTuple(dst, 4), r.Key), r.AppendName(name[:0])))
}

// appendChanges appends the values that differ between generations.
func appendChanges(r kv.Row, dst []byte) []byte {
	return appendInt64(appendInt64(dst, r.Amount()), r.UnixMicros()-epochMicros)
}

func execute(req *drive.Request, statement string, parameters []byte) {
	req.Target = append(req.Target, statement...)
	req.Body = appendExecute(req.Body, statement, parameters)
}

type selectProbe struct {
	model   *kv.Model
	choose  func() int64
	row     kv.Row
	scratch []byte
}

// Select reads a row from a Postgres that is at rest.
func Select(m *kv.Model) drive.Probe { return &selectProbe{model: m, choose: m.RandomKey} }

func (p *selectProbe) Next(req *drive.Request) {
	p.row = p.model.LastAcknowledged(p.choose())
	p.scratch = appendInt64(appendTuple(p.scratch[:0], 1), p.row.Key)
	execute(req, selectStatement, p.scratch)
}

func (p *selectProbe) Check(ans *drive.Answer) error {
	p.scratch = append(appendRow(p.row, p.scratch[:0]), "SELECT 1"...)
	return ans.WantBody(p.scratch)
}

// postgresWriteProbe moves a random key to its next generation.
type postgresWriteProbe struct {
	model        *kv.Model
	statement    string
	row          kv.Row
	tag, scratch []byte
}

// Upsert writes a row to Postgres with INSERT.
func Upsert(m *kv.Model) drive.Probe {
	return &postgresWriteProbe{model: m, statement: upsertStatement, tag: []byte("INSERT 0 1")}
}

// Update writes a row to Postgres with UPDATE.
func Update(m *kv.Model) drive.Probe {
	return &postgresWriteProbe{model: m, statement: updateStatement, tag: []byte("UPDATE 1")}
}

func (p *postgresWriteProbe) Next(req *drive.Request) {
	p.row = p.model.BeginWrite()
	if p.statement == upsertStatement {
		p.scratch = appendRow(p.row, p.scratch[:0])
	} else {
		p.scratch = appendChanges(p.row, appendInt64(appendTuple(p.scratch[:0], 3), p.row.Key))
	}
	execute(req, p.statement, p.scratch)
}

func (p *postgresWriteProbe) Check(ans *drive.Answer) error {
	p.model.Acknowledge(p.row)
	return ans.WantBody(p.tag)
}

func (p *postgresWriteProbe) Reread() drive.Probe {
	return &selectProbe{model: p.model, choose: func() int64 { return p.row.Key }}
}
