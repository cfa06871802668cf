package loadgen

import "tarn/loadgen/peer"

const (
	selectStatement = "select"
	upsertStatement = "upsert"
	updateStatement = "update"
)

// postgresStatements are prepared on every connection.
var postgresStatements = map[string]string{
	selectStatement: "SELECT * FROM kv WHERE id = $1",
	upsertStatement: "INSERT INTO kv VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET name = excluded.name, amount = excluded.amount, ts = excluded.ts",
	updateStatement: "UPDATE kv SET amount = $2, ts = $3 WHERE id = $1",
}

var postgresEpochMicros = peer.Epoch.UnixMicro()

// appendTuple appends the row in the binary form of Postgres.
func (r row) appendTuple(dst []byte) []byte {
	var name [24]byte
	return r.appendChanges(peer.AppendText(peer.AppendInt64(peer.AppendTuple(dst, 4), r.key), r.appendName(name[:0])))
}

// appendChanges appends the values that differ between generations.
func (r row) appendChanges(dst []byte) []byte {
	return peer.AppendInt64(peer.AppendInt64(dst, r.amount()), r.unixMicros()-postgresEpochMicros)
}

func execute(req *request, statement string, parameters []byte) {
	req.target = append(req.target, statement...)
	req.body = peer.AppendExecute(req.body, statement, parameters)
}

// selectProbe reads a row from a Postgres that is at rest.
type selectProbe struct {
	model   *model
	choose  func() int64
	row     row
	scratch []byte
}

func newSelectProbe(m *model) probe { return &selectProbe{model: m, choose: m.randomKey} }

func (p *selectProbe) next(req *request) {
	p.row = p.model.lastAcknowledged(p.choose())
	p.scratch = peer.AppendInt64(peer.AppendTuple(p.scratch[:0], 1), p.row.key)
	execute(req, selectStatement, p.scratch)
}

func (p *selectProbe) check(ans *answer, _, _ instant) error {
	p.scratch = append(p.row.appendTuple(p.scratch[:0]), "SELECT 1"...)
	return checkBody(ans, p.scratch)
}

// postgresWriteProbe moves a random key to its next generation.
type postgresWriteProbe struct {
	model        *model
	statement    string
	row          row
	tag, scratch []byte
}

func newPostgresUpsertProbe(m *model) probe {
	return &postgresWriteProbe{model: m, statement: upsertStatement, tag: []byte("INSERT 0 1")}
}

func newPostgresUpdateProbe(m *model) probe {
	return &postgresWriteProbe{model: m, statement: updateStatement, tag: []byte("UPDATE 1")}
}

func (p *postgresWriteProbe) next(req *request) {
	p.row = p.model.beginWrite()
	if p.statement == upsertStatement {
		p.scratch = p.row.appendTuple(p.scratch[:0])
	} else {
		p.scratch = p.row.appendChanges(peer.AppendInt64(peer.AppendTuple(p.scratch[:0], 3), p.row.key))
	}
	execute(req, p.statement, p.scratch)
}

func (p *postgresWriteProbe) check(ans *answer, _, _ instant) error {
	p.model.acknowledge(p.row)
	return checkBody(ans, p.tag)
}

func (p *postgresWriteProbe) reread() probe {
	return &selectProbe{model: p.model, choose: always(p.row.key)}
}
