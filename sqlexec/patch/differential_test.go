package patch_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// TestAnswersEqualDuckDBs holds every answer, and every error, to cache=off. PATCH_SEEDS=first:count
// runs other seeds.
func TestAnswersEqualDuckDBs(t *testing.T) {
	first, count := uint64(1), uint64(2)
	if given := os.Getenv("PATCH_SEEDS"); given != "" {
		if _, err := fmt.Sscanf(given, "%d:%d", &first, &count); err != nil {
			t.Fatal(err)
		}
	}
	outcomes := map[string]int{}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareOneWorld(t, newWorld(seed), outcomes) })
	}
	t.Log(outcomes)
	if 5*outcomes["patched"] < outcomes["miss"] || outcomes["hit"] == 0 || outcomes["miss"] == 0 || outcomes["status 200"] < 2*outcomes["status 400"] {
		t.Errorf("the comparison proves little with these outcomes: %v", outcomes)
	}
}

func compareOneWorld(t *testing.T, w *world, outcomes map[string]int) {
	server := tarntest.Start(t)
	server.SQL(w.schema() + "; " + w.sales(w.rows) + "; " + w.shop() + "; " + w.shop() + "; " + w.shop() + "; " + w.shop())
	questions := make([]question, 20)
	for i := range questions {
		questions[i] = w.question()
	}
	for round := range 40 {
		server.SQL(w.write())
		for i, q := range questions {
			if q.sql == "" {
				continue
			}
			sql, target := w.ask(q, round), "/sql?"+strings.Join(q.parameters, "&")
			got, want := server.Do(http.MethodPost, target, sql), server.Do(http.MethodPost, target+"&cache=off", sql)
			outcomes[got.Cache()]++
			outcomes[fmt.Sprint("status ", want.Status)]++
			if got.Status != want.Status || got.Status == http.StatusOK && !sameAnswer(got.Body, want.Body, lastDigits.MatchString(sql)) {
				t.Errorf("round %d, %s, %s\n%s\n%s\n got %.1500s\nwant %.1500s", round, w.schema(), target, sql, got.Cache(), got.Body, want.Body)
				questions[i].sql = ""
			}
		}
	}
}

// lastDigits matches the queries in which DuckDB's own last digits depend on its plan.
var lastDigits = regexp.MustCompile(`(sum|avg)\([^,]*(score|DOUBLE|/)|avg\(`)

func sameAnswer(got, want string, approximate bool) bool {
	if got == want || !approximate {
		return got == want
	}
	left, right := json.NewDecoder(strings.NewReader(got)), json.NewDecoder(strings.NewReader(want))
	left.UseNumber()
	right.UseNumber()
	for {
		a, leftErr := left.Token()
		b, rightErr := right.Token()
		if leftErr != nil || rightErr != nil {
			return leftErr == rightErr //nolint:errorlint // Both must be io.EOF itself.
		}
		x, notX := strconv.ParseFloat(fmt.Sprint(a), 64)
		y, notY := strconv.ParseFloat(fmt.Sprint(b), 64)
		if a != b && (notX != nil || notY != nil || !(math.Abs(x-y) <= 1e-12*max(math.Abs(y), 1))) {
			return false
		}
	}
}
