package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/parse"
)

var kinds = map[uint32]schema.Kind{
	pgtype.BoolOID: schema.Boolean, pgtype.Int2OID: schema.SmallInt, pgtype.Int4OID: schema.Integer, pgtype.Int8OID: schema.BigInt,
	pgtype.OIDOID: schema.UInteger, pgtype.Float4OID: schema.Float, pgtype.Float8OID: schema.Double,
	pgtype.TextOID: schema.Varchar, pgtype.VarcharOID: schema.Varchar, pgtype.BPCharOID: schema.Varchar,
	pgtype.JSONOID: schema.JSON, pgtype.JSONBOID: schema.JSON, pgtype.ByteaOID: schema.Blob, pgtype.UUIDOID: schema.UUID,
	pgtype.DateOID: schema.Date, pgtype.TimeOID: schema.Time, pgtype.IntervalOID: schema.Interval,
	pgtype.TimestampOID: schema.Timestamp, pgtype.TimestamptzOID: schema.TimestampTZ,
}

var asText = schema.Type{Kind: schema.Varchar}

// typeOf returns the nearest type, or the one that an option chooses.
func (s *session) typeOf(ctx context.Context, o *origin, a attribute) (schema.Type, error) {
	isKey := slices.Contains(o.Key, a.Name)
	if kind, isChosen := s.kinds[columnKey(o.Name, a.Name)]; isChosen && kind == schema.Double && isKey {
		return asText, fault.Bad(fault.StateBadParameter, "as_double would round the key %s.%s; use as_text", o.Name, a.Name)
	} else if isChosen {
		return schema.Type{Kind: kind}, nil
	}
	typ, err := s.nearest(ctx, a.Type, a.Modifier)
	if a.Dimensions > 1 || isKey && !typ.Kind.CanBeKey() {
		typ = asText
	}
	return typ, err
}

func (s *session) nearest(ctx context.Context, oid uint32, modifier int32) (schema.Type, error) {
	if kind, isKnown := kinds[oid]; isKnown {
		return schema.Type{Kind: kind}, nil
	} else if oid == pgtype.NumericOID {
		return decimalOf(modifier), nil
	}
	const query = `SELECT typbasetype, typtypmod, typndims, CASE WHEN typoutput = 'array_out'::regproc AND typdelim = ',' THEN typelem ELSE 0 END
		FROM pg_type WHERE oid = $1`
	var base, element uint32
	var baseModifier, dimensions int32
	switch err := s.QueryRow(ctx, query, oid).Scan(&base, &baseModifier, &dimensions, &element); {
	case err != nil, dimensions > 1:
		return asText, err
	case base != 0:
		return s.nearest(ctx, base, baseModifier)
	case element == 0:
		return asText, nil
	}
	typ, err := s.nearest(ctx, element, modifier)
	if typ.Kind == schema.List {
		typ = asText
	}
	return schema.ListOf(typ), err
}

// decimalOf gives a bare numeric the places that it has in tarn's Postgres dialect.
func decimalOf(modifier int32) schema.Type {
	const header, barePlaces = 4, 10
	if modifier < header {
		return schema.Type{Kind: schema.Decimal, Precision: parse.MaxPrecision, Scale: barePlaces}
	}
	// The scale is 11 bits with a sign. It may be negative, or more than the precision.
	precision, scale := (modifier-header)>>16, (modifier-header)<<21>>21
	precision, scale = max(precision-min(scale, 0), scale), max(scale, 0)
	if precision > parse.MaxPrecision {
		return asText
	}
	return schema.Type{Kind: schema.Decimal, Precision: uint8(precision), Scale: uint8(scale)}
}

// appendColumn appends the field of a table's column from Postgres's text of it.
func (s *session) appendColumn(dst []byte, table *schema.Table, position int, text []byte) ([]byte, error) {
	column := &table.Columns[position]
	dst, err := appendValue(dst, &column.Type, text)
	if err != nil {
		const message = "column %q of table %q: %v. To copy the tables anew with it as text, run ALTER SOURCE %s SET (as_text=%s); as_double takes numbers"
		list := strings.TrimLeft(s.source.Options["as_text"]+", "+schema.Quote(table.Name)+"."+schema.Quote(column.Name), ", ")
		return nil, fault.Bad(fault.StateBadData, message, column.Name, table.Name, err, schema.Quote(s.source.Name), sqltext.Quote(list))
	}
	return dst, nil
}

func appendValue(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	switch {
	case t.Kind == schema.Blob:
		return parse.Blob(dst, t, text)
	case t.Kind == schema.List:
		return appendList(dst, t, text)
	case bytes.HasSuffix(text, []byte(" BC")) && parse.IsMoment(t.Kind):
		// The year before 1 is 0 here.
		digits, rest := parse.CutRun(text[:len(text)-len(" BC")], parse.IsDigit)
		year, _ := strconv.Atoi(string(digits))
		text = fmt.Appendf(nil, "-%04d%s", year-1, rest)
	}
	return row.ParseText(dst, t, text)
}

// appendList drops the bounds of an array whose first index is not 1.
func appendList(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	array := pgtext.Array{Rest: text[max(0, bytes.IndexByte(text, '{')):]}
	dst, start := row.Begin(dst)
	err := array.Each(func(int) error {
		if array.Nested() {
			return errors.New("an array has more than one dimension")
		}
		element, err := array.Element()
		if element == nil {
			dst = row.AppendNull(dst)
		} else {
			dst, err = appendValue(dst, &t.Fields[0].Type, element)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}
