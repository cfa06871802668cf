package flight

import (
	"cmp"
	"slices"
	"strconv"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// described is what a script takes and gives, as far as that is known before it runs. It is immutable.
type described struct {
	// columns is nil for a script that returns no rows.
	columns []schema.Field
	// result and params are Arrow schemas. result is nil if it is not known.
	result, params []byte
	// catalog, unless it is nil, has all that these depend on.
	catalog *schema.Catalog
}

// maxSchemaBytes bounds the descriptions that spare DuckDB the clients that prepare each query anew.
const maxSchemaBytes = 8 << 20

func (c *call) describe(s *script) (*described, error) {
	catalog, err := c.node.Catalog(&c.caller)
	if err != nil {
		return nil, err
	} else if known := c.server.schemas.Get(s.Source); known != nil && catalog.Includes(known.catalog) {
		return known, nil
	}
	signature, isKnown, err := c.signatureOf(s)
	if err != nil {
		return nil, err
	}
	d := &described{columns: signature.Columns, catalog: signature.Catalog}
	if isKnown {
		d.result = serialize(format.ArrowSchema(signature.Columns))
	}
	fields := make([]schema.Field, len(s.names))
	for i, name := range s.names {
		fields[i] = schema.Field{Name: cmp.Or(name, "$"+strconv.Itoa(i+1)), Type: schema.Type{Kind: schema.Varchar}}
		if i < len(signature.Params) && signature.Params[i].Type.IsWhole() {
			fields[i].Type = signature.Params[i].Type
		}
	}
	if d.params = serialize(format.ArrowSchema(fields)); d.catalog != nil {
		c.server.schemas.Put(s.Source, d, 3*len(d.result)+len(d.params)+256)
	}
	return d, nil
}

// signatureOf leaves several statements alone, since each may need those before it.
func (c *call) signatureOf(s *script) (_ node.Signature, isKnown bool, err error) {
	if len(s.statements) > 1 {
		return node.Signature{}, false, nil
	}
	statement := s.statements[0]
	if len(s.names) > 0 {
		numbered, err := readScript(s.respell(func(_, param int) string { return "$" + strconv.Itoa(param+1) }))
		if err != nil {
			return node.Signature{}, false, err
		}
		statement = numbered.statements[0]
	}
	signature, err := c.node.NewTransaction(0, nil).Describe(&c.caller, statement, make([]node.Param, len(s.names)))
	// The values may yet bring the types that are missing.
	kind, state := fault.Classify(err)
	certain := []string{fault.StateSyntax, fault.StateUndefinedTable, fault.StateUndefinedColumn}
	if err != nil && len(s.names) > 0 && kind == fault.Invalid && !slices.Contains(certain, state) {
		return node.Signature{}, false, nil
	}
	return signature, true, err
}

// prepare keeps nothing: the handle is the SQL.
func (c *call) prepare(text string) (*pb.ActionCreatePreparedStatementResult, error) {
	s, err := readScript(text)
	if err != nil {
		return nil, err
	}
	d, err := c.describe(s)
	if err != nil {
		return nil, err
	}
	last := s.statements[len(s.statements)-1]
	verb, _ := last.Verb()
	isUpdate := verb != sqltext.Query && verb != sqltext.Explain && last.Find(0, "RETURNING") == last.Len()
	return &pb.ActionCreatePreparedStatementResult{
		PreparedStatementHandle: (&handle{SQL: text}).bytes(), DatasetSchema: d.result, ParameterSchema: d.params, IsUpdate: &isUpdate,
	}, nil
}

// schemaOf is for a client that asks for nothing else.
func (c *call) schemaOf(h *handle) ([]byte, error) {
	s, err := h.script()
	if err != nil {
		return nil, err
	}
	d, err := c.describe(s)
	if err == nil && d.result == nil {
		err = fault.Unsupported("the schema is not known without a run; send one statement, and cast its parameters, as in $1::BIGINT")
	}
	if err != nil {
		return nil, err
	}
	return d.result, nil
}
