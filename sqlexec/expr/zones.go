package expr

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	// A machine need not have a zone database.
	_ "time/tzdata"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
)

// Zones makes compilers, and remembers the zones that it has checked for them. It is safe for concurrent use.
type Zones struct {
	Analyzer *analyze.Analyzer
	known    sync.Map
}

// ErrZone is the reason for refusing a query's time zone.
var ErrZone = errors.New("its time zone is not spelled as in the IANA database")

// Compiler returns the compiler for a query in a zone. It knows the zones that the terms name.
func (zones *Zones) Compiler(
	ctx context.Context, catalog *schema.Catalog, zone string, terms []*Term,
) (c Compiler, err error) {
	if c.zone, err = zones.zoneNamed(ctx, catalog, zone); err == nil {
		c.named, err = zones.zonesIn(ctx, catalog, terms)
	}
	return c, err
}

// zoneNamed compares the two sets of rules once, on both sides of every change that Go knows and
// every ten days between, since they come from different releases of the zone database.
func (zones *Zones) zoneNamed(ctx context.Context, catalog *schema.Catalog, name string) (*zone, error) {
	if name == "" {
		return nil, nil
	}
	if known, ok := zones.known.Load(name); ok {
		return known.(*zone), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, ErrZone
	}
	first, last := time.Unix(0, 0).In(location), time.Date(2100, 1, 1, 0, 0, 0, 0, location)
	checked, now := &zone{from: first.UnixMicro(), until: last.UnixMicro()}, time.Now().Unix()
	var samples []any
	for at := first; at.Before(last); {
		if _, offset := at.Zone(); at.Equal(first) || int64(offset)*second != checked.offsets[len(checked.offsets)-1] {
			checked.starts, checked.offsets = append(checked.starts, at.UnixMicro()),
				append(checked.offsets, int64(offset)*second)
		}
		samples = append(samples, json.Number(strconv.FormatInt(at.Unix()-1, 10)),
			json.Number(strconv.FormatInt(at.Unix(), 10)))
		_, change := at.ZoneBounds()
		if next := at.Add(10 * 24 * time.Hour); change.After(at) && change.Before(next) {
			at = change
		} else {
			at = next
		}
	}
	checked.starts = append(checked.starts, last.UnixMicro())
	err = zones.Analyzer.Evaluate(ctx, catalog, name, func(run instance.Runner) error {
		const query = "SELECT s, timezone(to_timestamp(s)) FROM unnest($samples) t(s)"
		return run(query, map[string]any{"samples": samples}, func(fields []byte) error {
			at := row.Int(row.At(fields, 0))
			if checked.offsets[checked.stretch(at*second)] == row.Int(row.At(fields, 1))*second {
				return nil
			}
			if at < now {
				checked.from = max(checked.from, at*second+10*day)
			} else {
				checked.until = min(checked.until, at*second-10*day)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	zones.known.Store(name, checked)
	return checked, nil
}

// zonesIn leaves out a name that Go or DuckDB does not know, and so its call is not compiled.
func (zones *Zones) zonesIn(
	ctx context.Context, catalog *schema.Catalog, terms []*Term,
) (named map[string]*zone, failure error) {
	named = map[string]*zone{"UTC": nil}
	defer pinsOf(terms...)()
	for _, root := range terms {
		root.Visit(func(t *Term) bool {
			var name *Value
			if argument := zoneArgument(t); argument != nil {
				name = argument.Fixed()
			}
			if name != nil && len(name.Bytes) > 0 && string(name.Bytes) != "UTC" {
				z, err := zones.zoneNamed(ctx, catalog, string(name.Bytes))
				if kind, _ := fault.Classify(err); err == nil {
					named[string(name.Bytes)] = z
				} else if kind != fault.Invalid && !errors.Is(err, ErrZone) {
					failure = err
				}
			}
			return failure == nil
		})
	}
	return named, failure
}
