package differential_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// spelling is how a hole gets its values.
type spelling struct {
	// A parameter is text if it comes from a URL, whatever it means.
	isParam, isText bool
	// layout is for times.
	layout string
}

func (w *world) spelling() spelling {
	s := spelling{isParam: w.IntN(2) == 0, isText: w.IntN(3) == 0}
	s.layout = oneOf(w, time.DateTime, time.DateTime, fullTime, time.RFC3339, "2006-01-02T15:04:05.000Z07:00")
	return s
}

// members are values that go between brackets, each by itself.
type members []any

// spell returns what stands for a value in the text, and adds the parameters that this needs.
func (s spelling) spell(name string, value any, params map[string]any) string {
	if list, is := value.(members); is {
		parts := make([]string, len(list))
		for i, member := range list {
			parts[i] = s.spell(fmt.Sprint(name, "_", i), member, params)
		}
		return strings.Join(parts, ", ")
	}
	if s.isParam {
		if params[name] = value; s.isText {
			if number, is := value.(json.Number); is {
				params[name] = string(number)
			}
		}
		return "$" + name
	}
	switch value := value.(type) {
	case nil:
		return "NULL"
	case string:
		return quote(value)
	case []any:
		return "[" + s.spell(name, members(value), params) + "]"
	}
	return fmt.Sprint(value)
}

// drawing draws the values of one request, as JSON has them.
type drawing struct {
	*world
	// slid is how many steps a sliding range has moved. It is 0 for any other.
	slid int
	// isOdd is set once it has drawn an odd value.
	isOdd bool
}

func number(value any) any { return json.Number(fmt.Sprint(value)) }

// oddNumbers lie at the limits of the types by which DuckDB chooses a plan.
var oddNumbers = []string{
	"0", "-1", "127", "128", "-128", "-129", "255", "256", "32767", "32768", "-32768", "-32769", "65536", "2147483647",
	"2147483648", "-2147483648", "4294967296", "9223372036854775807", "-9223372036854775808", "9223372036854775808",
	"2.5", "-0.5", "20.0", "0.001", "12345.678", "1e1", "2.5e-1", "-0.0",
}

// draw now and then gives a value that needs another plan, or that only DuckDB can read, or that nothing can.
func (d *drawing) draw(kind string, how spelling) any {
	odd := d.IntN(40) == 0
	d.isOdd = d.isOdd || odd
	switch kind {
	case "from", "to", "instant":
		return d.time(kind, how, odd)
	case "tenants", "cities", "shops":
		return d.list(strings.NewReplacer("ies", "y", "ts", "t", "ps", "p").Replace(kind), how)
	case "tenantlist", "citylist", "shoplist":
		list := d.list(strings.TrimSuffix(kind, "list"), spelling{})
		return members(append(list, d.usual(strings.TrimSuffix(kind, "list"))))
	case "pricelist":
		mixed := func() any { return number(fmt.Sprint(d.IntN(40), oneOf(d.world, "", "", ".0", ".5"))) }
		return members{mixed(), mixed(), mixed()}
	case "n", "shop", "price", "score", "factor":
		if odd {
			limit := number(oneOf(d.world, oddNumbers...))
			return oneOf(d.world, limit, limit, nil, "7")
		}
	case "tenant", "city", "pattern", "date", "count":
		if odd {
			return oneOf[any](d.world, nil, number(99), number(0), "x", "", "20", "2026-1-5")
		}
	}
	return d.usual(kind)
}

func (d *drawing) usual(kind string) any {
	switch w := d.world; kind {
	case "tenant":
		if w.tenant == "INTEGER" || w.tenant == "BIGINT" {
			return number(w.tenantText())
		}
		return w.tenantText()
	case "city":
		return w.city()
	case "region":
		return w.region()
	case "shop":
		return number(w.IntN(13))
	case "n":
		return number(w.IntN(100))
	case "factor", "count":
		return number(1 + w.IntN(5))
	case "price":
		return number(fmt.Sprintf("%d.%d", 10+w.IntN(90), w.IntN(10)))
	case "score":
		return number(100 + w.IntN(900))
	case "pattern":
		return oneOf(w, "a%", "%b", "%", "_", "os%", "%É%", "%/_", "/a/%", "a")
	case "date":
		return w.date()
	case "today":
		return w.instant().Format(time.DateOnly)
	case "epoch":
		return number(w.instant().Unix())
	case "millis":
		return number(w.instant().UnixMilli())
	case "hours":
		return number(1 + w.Int64N(int64(w.span/time.Hour)))
	case "interval":
		return fmt.Sprint(1+w.IntN(9), oneOf(w, " hours", " days", " hours", " weeks"))
	case "flag":
		return w.IntN(2) == 0
	case "unit":
		return oneOf(w, "hour", "day")
	case "zone":
		return oneOf(w, w.zone, w.zone, "UTC")
	}
	panic("no values of the kind " + kind)
}

// list seldom varies the number of literals, since each length of those is a shape of its own.
func (d *drawing) list(kind string, how spelling) []any {
	length := 2 - d.IntN(16)/15
	if how.isParam {
		length = oneOf(d.world, 1, 2, 2, 3, 3, 4, 9, d.IntN(2))
	}
	list := make([]any, length)
	for i := range list {
		if d.IntN(60) > 0 {
			list[i] = d.usual(kind)
		}
	}
	return list
}

func (d *drawing) time(kind string, how spelling, odd bool) any {
	at := d.instant()
	// Most ranges are wide, and some end at a change of the clocks.
	if into := at.Sub(d.start); kind != "instant" && d.slid > 0 {
		at = d.start.Add(d.span / 1024 * time.Duration(d.slid%400)).Truncate(time.Second)
	} else if kind != "instant" && d.IntN(4) > 0 {
		at = d.start.Add(into / 3).Truncate(time.Minute)
	}
	if kind == "to" {
		at = at.Add(d.span * 2 / 3)
	}
	if odd && d.slid == 0 {
		return oneOf[any](d.world, nil, "infinity", "-infinity", "epoch", "yesterday", "0001-01-01", "2026-02-30",
			at.Format(time.DateOnly), at.Format("2006-01-02 15:04"), at.Format("2006/01/02 15:04:05"),
			at.In(d.location).Format(time.RFC3339), at.Format(time.DateTime)+" "+d.zone, at.Format(time.DateTime)+"-03")
	}
	return at.Format(how.layout)
}
