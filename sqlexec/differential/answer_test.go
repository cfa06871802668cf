package differential_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
)

// answer is JSON, or an error.
type answer struct {
	body string
	err  error
}

func (a answer) String() string {
	if a.err != nil {
		return "error: " + a.err.Error()
	}
	return a.body
}

func (a answer) isUnbound() bool {
	return a.err != nil && strings.Contains(a.err.Error(), "Binder Error")
}

// equals goes by the kind of an error, since the message names whichever row DuckDB has met first.
func (a answer) equals(want answer) bool {
	if a.err == nil && want.err == nil {
		return a.body == want.body || differsInLastDigits(a.body, want.body)
	} else if a.err == nil || want.err == nil {
		return false
	}
	kind, _ := fault.Classify(a.err)
	wanted, _ := fault.Classify(want.err)
	return kind == wanted
}

// rounded is the name of each column in which DuckDB's own last digits depend on its plan.
const rounded = "rounded"

func differsInLastDigits(got, want string) bool {
	left, right := json.NewDecoder(strings.NewReader(got)), json.NewDecoder(strings.NewReader(want))
	left.UseNumber()
	right.UseNumber()
	for name := ""; ; {
		a, leftErr := left.Token()
		b, rightErr := right.Token()
		if leftErr != nil || rightErr != nil {
			return leftErr == rightErr //nolint:errorlint // Both must be io.EOF itself.
		}
		if a != b && (!strings.HasPrefix(name, rounded) || !areClose(fmt.Sprint(a), fmt.Sprint(b))) {
			return false
		}
		name = fmt.Sprint(a)
	}
}

// areClose allows for values of some hundreds that cancel each other out.
func areClose(got, want string) bool {
	x, notX := strconv.ParseFloat(got, 64)
	y, notY := strconv.ParseFloat(want, 64)
	return notX == nil && notY == nil && math.Abs(x-y) <= 1e-12*max(math.Abs(y), 100)
}
