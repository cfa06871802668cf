package kafka

import (
	"context"
	"errors"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/avro"
	"tarn/internal/ingest/connect"
	"tarn/internal/ingest/parse"
	"tarn/internal/ingest/source"
)

// errNoRegistry is no fault of a record's, so it is never skipped.
var errNoRegistry = parse.Fatal(fault.Bad(fault.StateBadParameter,
	"Avro needs a schema registry; add ?registry=http://HOST:PORT to the connection's URL"))

// registry reads Avro in Confluent's framing: a zero, the ID of its schema in four bytes, and the value.
type registry struct {
	ctx     context.Context
	client  *sr.Client
	schemas map[int]*avro.Schema
}

// maxSchemas bounds those that are remembered, and those that one may refer to.
const maxSchemas = 256

func isFramed(data []byte) bool { return len(data) >= 5 && data[0] == 0 }

// decode appends the value's text to dst.
func (r *registry) decode(dst, data []byte) (connect.Value, error) {
	id, rest, err := new(sr.ConfluentHeader).DecodeID(data)
	if err != nil {
		return connect.Value{}, fault.Bad(fault.StateBadData, "this is no Avro of a schema registry, which starts with a zero byte and the ID of its schema")
	}
	if r.schemas[id] == nil {
		fetched, err := r.fetch(id)
		if err != nil {
			return connect.Value{}, err
		}
		if r.schemas == nil || len(r.schemas) == maxSchemas {
			r.schemas = map[int]*avro.Schema{}
		}
		r.schemas[id] = fetched
	}
	return r.schemas[id].Decode(dst, rest)
}

func (r *registry) fetch(id int) (*avro.Schema, error) {
	if r.client == nil {
		return nil, errNoRegistry
	}
	found, err := r.client.SchemaByID(r.ctx, id)
	if err != nil {
		return nil, explainRegistry(id, err)
	}
	if found.Schema == "" {
		return nil, unavailable("the schema registry's reply has no schema; check registry= in the connection's URL")
	}
	if found.Type != sr.TypeAvro {
		return nil, fault.Unsupported("schema %d is one of %s, and only Avro is supported", id, found.Type)
	}
	texts, err := r.appendWithReferences(nil, found, map[sr.SchemaReference]bool{})
	if err != nil {
		return nil, explainRegistry(id, err)
	}
	return avro.Parse(texts...)
}

// appendWithReferences puts each schema after those that it needs.
func (r *registry) appendWithReferences(texts []string, s sr.Schema, seen map[sr.SchemaReference]bool) ([]string, error) {
	for _, reference := range s.References {
		if reference.Name = ""; seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxSchemas {
			return nil, fault.Bad(fault.StateLimit, "the schema refers to more than %d others", maxSchemas)
		}
		found, err := r.client.SchemaByVersion(r.ctx, reference.Subject, reference.Version)
		if err == nil {
			texts, err = r.appendWithReferences(texts, found.Schema, seen)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(texts, s.Schema), nil
}

// explainRegistry blames the record only if the registry itself says that it lacks the schema. It repeats none of the reply.
func explainRegistry(id int, err error) error {
	refusal, isRefusal := errors.AsType[*sr.ResponseError](err)
	switch {
	case !isRefusal:
		return source.Interrupted("ask the schema registry", err)
	case refusal.StatusCode == http.StatusNotFound && refusal.ErrorCode > http.StatusNotFound:
		return fault.Bad(fault.StateUndefinedObject, "the registry has no schema %d, or lacks one that it refers to", id)
	}
	return unavailable("the schema registry answers %d %s; if that lasts, check registry= in the connection's URL",
		refusal.StatusCode, http.StatusText(refusal.StatusCode))
}
