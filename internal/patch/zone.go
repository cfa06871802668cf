package patch

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
	// A machine need not have a zone database.
	_ "time/tzdata"

	"tarn/internal/row"
	"tarn/internal/schema"
	"tarn/sqlexec"
)

// zone is a time zone, for the span in which Go's rules for it agree with DuckDB's. nil is UTC.
type zone struct {
	location    *time.Location
	from, until int64
}

func (z *zone) offset(f *frame, micros int64) int64 {
	if z == nil {
		return 0
	}
	if micros < z.from || micros >= z.until {
		f.giveUp()
	}
	_, seconds := time.UnixMicro(micros).In(z.location).Zone()
	return int64(seconds) * second
}

// instant gives up on a reading of the clock that occurs twice or never.
func (z *zone) instant(f *frame, wall int64) int64 {
	var found, matches int64
	for _, near := range []int64{wall - day, wall + day} {
		if candidate := wall - z.offset(f, near); candidate+z.offset(f, candidate) == wall && (matches == 0 || candidate != found) {
			found = candidate
			matches++
		}
	}
	if matches != 1 {
		f.giveUp()
	}
	return found
}

// zoneNamed compares the two sets of rules once, on both sides of every change that Go knows and
// every ten days between, since they come from different releases of the zone database.
func (k *Keeper) zoneNamed(ctx context.Context, catalog *schema.Catalog, name string) (*zone, error) {
	if name == "" {
		return nil, nil
	}
	if known, ok := k.zones.Load(name); ok {
		return known.(*zone), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, refusal{errors.New("its time zone is not spelled as in the IANA database")}
	}
	first, last := time.Unix(0, 0).In(location), time.Date(2100, 1, 1, 0, 0, 0, 0, location)
	var samples []any
	for at := first; at.Before(last); {
		samples = append(samples, json.Number(strconv.FormatInt(at.Unix()-1, 10)), json.Number(strconv.FormatInt(at.Unix(), 10)))
		_, change := at.ZoneBounds()
		if next := at.Add(10 * 24 * time.Hour); change.After(at) && change.Before(next) {
			at = change
		} else {
			at = next
		}
	}
	checked, now := &zone{location, first.UnixMicro(), last.UnixMicro()}, time.Now().Unix()
	err = k.executor.Evaluate(ctx, catalog, name, func(run sqlexec.Runner) error {
		return run("SELECT s, timezone(to_timestamp(s)) FROM unnest($samples) t(s)", map[string]any{"samples": samples}, func(fields []byte) error {
			at := row.Int(row.At(fields, 0))
			if _, offset := time.Unix(at, 0).In(location).Zone(); int64(offset) == row.Int(row.At(fields, 1)) {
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
	k.zones.Store(name, checked)
	return checked, nil
}
