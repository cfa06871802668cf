package suite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// tolerance is the share by which two doubles may differ, since the order of a sum's terms changes its last digits.
// Below 1 it is the difference itself, since terms may cancel. A FLOAT has fewer digits.
const tolerance, floatTolerance = 1e-9, 1e-6

// A column is one of an answer, as DuckDB describes it.
type column struct {
	Name string `json:"column_name"`
	Type string `json:"column_type"`
	// skipped columns are not compared.
	skipped bool
}

func (c column) isFloat() bool { return c.Type == "DOUBLE" || c.Type == "FLOAT" }

var nestedType = regexp.MustCompile(`^(STRUCT|MAP|UNION|TUPLE|VARIANT|JSON)|\]$`)

func (c column) isNested() bool { return nestedType.MatchString(c.Type) }

// asText is SQL for a value of the column as text that loses nothing.
func (c column) asText(value string) string {
	switch {
	case c.isNested():
		return "to_json(" + value + ")::VARCHAR"
	case c.Type == "BLOB":
		return "to_base64(" + value + ")"
	}
	return value + "::VARCHAR"
}

// A row has a string or nil for each column, or for a nested one what its JSON decodes to.
type row []any

func (r row) String() string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode([]any(r)) // it was decoded from JSON
	return strings.TrimSpace(text.String())
}

func decode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// readTyped reads tarn's answer, and spells its values as DuckDB's text does.
func readTyped(body []byte, columns []column) ([]row, error) {
	var answer struct {
		Columns []any
		Rows    []row
	}
	if err := decode(body, &answer); err != nil {
		return nil, fmt.Errorf("tarn's answer is malformed: %w", err)
	}
	if len(answer.Columns) != len(columns) {
		return nil, fmt.Errorf("tarn gave %d columns and DuckDB %d", len(answer.Columns), len(columns))
	}
	for _, r := range answer.Rows {
		if len(r) != len(columns) {
			return nil, fmt.Errorf("tarn gave a row of %d values for %d columns", len(r), len(columns))
		}
	}
	for i, c := range columns {
		if c.isNested() {
			continue
		}
		for _, r := range answer.Rows {
			if r[i] != nil {
				r[i] = c.spell(r[i])
			}
		}
	}
	return answer.Rows, nil
}

var isoTimestamp = regexp.MustCompile(`^\d{4,}-\d\d-\d\dT[\d:.]+Z?$`)

var asDuckDBTimestamp = strings.NewReplacer("T", " ", "Z", "+00")

// spell gives DuckDB's text for a value that is not nested.
func (c column) spell(value any) string {
	text := fmt.Sprint(value)
	if strings.Contains(c.Type, "TIMESTAMP") && isoTimestamp.MatchString(text) {
		return asDuckDBTimestamp.Replace(text)
	}
	// DuckDB writes no zero before the point of a decimal that has only places.
	if size, ok := strings.CutPrefix(c.Type, "DECIMAL("); ok {
		if precision, scale, _ := strings.Cut(size, ","); precision+")" == scale {
			return strings.Replace(text, "0.", ".", 1)
		}
	}
	return text
}

// stringOrNonFinite finds the NaN and Infinity that DuckDB leaves bare in JSON.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// decodeNested turns DuckDB's text of a nested value into the value.
func decodeNested(text string) (value any, err error) {
	quoted := stringOrNonFinite.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return strconv.Quote(match)
	})
	return value, decode([]byte(quoted), &value)
}

// A fingerprint is a row in the form in which it is compared.
type fingerprint struct {
	exact  []byte
	floats []approximate
	row    int
}

type approximate struct{ value, tolerance float64 }

func (a approximate) margin() float64 { return a.tolerance * max(1, math.Abs(a.value)) }

// roundedTypes are floats, and those that DuckDB's JSON may write as floats.
var roundedTypes = regexp.MustCompile(`\b(DOUBLE|FLOAT|DECIMAL|U?HUGEINT|JSON|VARIANT)\b`)

// tolerance is 0 for a column that must be the same to the letter.
func (c column) tolerance() float64 {
	switch {
	case !c.isFloat() && (!c.isNested() || !roundedTypes.MatchString(c.Type)):
		return 0
	case strings.Contains(c.Type, "FLOAT"):
		return floatTolerance
	}
	return tolerance
}

func fingerprints(rows []row, columns []column) []fingerprint {
	prints := make([]fingerprint, len(rows))
	for i, c := range columns {
		tolerance := c.tolerance()
		for j, r := range rows {
			if prints[j].row = j; !c.skipped {
				prints[j].add(r[i], c, tolerance)
			}
		}
	}
	return prints
}

func (f *fingerprint) add(value any, c column, tolerance float64) {
	switch v := value.(type) {
	case nil:
		f.exact = append(f.exact, '-')
	case []any:
		f.exact = fmt.Appendf(f.exact, "[%d ", len(v))
		for _, element := range v {
			f.add(element, c, tolerance)
		}
	case map[string]any:
		f.exact = fmt.Appendf(f.exact, "{%d ", len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			f.add(key, c, 0)
			f.add(v[key], c, tolerance)
		}
	default:
		f.addScalar(c.spell(v), tolerance)
	}
}

func (f *fingerprint) addScalar(text string, tolerance float64) {
	if tolerance > 0 {
		number, err := strconv.ParseFloat(strings.Replace(text, "-nan", "nan", 1), 64)
		if err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			f.exact, f.floats = append(f.exact, '~'), append(f.floats, approximate{number, tolerance})
			return
		} else if err == nil {
			text = fmt.Sprint(number) // the two sides spell these differently
		}
	}
	f.exact = append(append(strconv.AppendInt(f.exact, int64(len(text)), 10), ':'), text...)
}

func (f fingerprint) matches(other fingerprint) bool {
	return bytes.Equal(f.exact, other.exact) && slices.EqualFunc(f.floats, other.floats, func(a, b approximate) bool {
		return math.Abs(a.value-b.value) <= a.margin()
	})
}

func (f fingerprint) compare(other fingerprint) int {
	byValue := func(a, b approximate) int { return cmp.Compare(a.value, b.value) }
	return cmp.Or(bytes.Compare(f.exact, other.exact), slices.CompareFunc(f.floats, other.floats, byValue))
}

// firstStranger pairs each row with one of the pool, none of them twice. It returns the index of the first row that
// is left over, or -1.
func firstStranger(rows, pool []row, columns []column) int {
	wanted, free := fingerprints(rows, columns), fingerprints(pool, columns)
	slices.SortStableFunc(wanted, fingerprint.compare)
	slices.SortFunc(free, fingerprint.compare)
	first := -1
	for _, f := range wanted {
		for len(free) > 0 && f.side(free[0]) < 0 {
			free = free[1:]
		}
		i := 0
		for i < len(free) && f.side(free[i]) == 0 && !f.matches(free[i]) {
			i++
		}
		if i < len(free) && f.matches(free[i]) {
			copy(free[1:], free[:i])
			free = free[1:]
		} else if first < 0 || f.row < first {
			first = f.row
		}
	}
	return first
}

// side is below or above 0 if another row sorts too far before or after this one to match it.
func (f fingerprint) side(other fingerprint) int {
	if order := bytes.Compare(other.exact, f.exact); order != 0 || len(f.floats) == 0 {
		return order
	}
	if distance := other.floats[0].value - f.floats[0].value; math.Abs(distance) > f.floats[0].margin() {
		return cmp.Compare(distance, 0)
	}
	return 0
}
