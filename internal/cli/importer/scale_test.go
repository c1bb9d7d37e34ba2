package importer

import (
	"fmt"
	"strings"
	"testing"
)

func repeated(n int, line func(i int) string) string {
	var out strings.Builder
	for i := range n {
		out.WriteString(line(i))
	}
	return out.String()
}

type largeInput struct {
	files map[string]string
	// refusal is empty for an input that is imported.
	refusal string
}

func largeInputs() map[string]largeInput {
	const head, a = "services:\n", "services:\n  a:\n    image: a\n    "
	const tooMany = "more than 25000 values"
	one := func(text, refusal string) largeInput { return largeInput{map[string]string{"c.yaml": text}, refusal} }
	previous := func(i int) string {
		return strings.Trim(repeated(min(i, 4), func(k int) string { return fmt.Sprintf("s%d,", i-1-k) }), ",")
	}
	dependent := func(n int) string {
		return repeated(n, func(i int) string {
			return fmt.Sprintf("  s%d: {image: a, depends_on: [%s]}\n", i, previous(i))
		})
	}
	chain := func(n int) string {
		return head + "  s0: {image: a}\n" +
			repeated(n, func(i int) string {
				return fmt.Sprintf("  s%d: {extends: s%d, environment: [V%[2]d=a]}\n", i+1, i)
			})
	}
	variables := func(n int) string {
		return repeated(n, func(i int) string { return fmt.Sprintf("V%d=value%[1]d\n", i) })
	}
	defaults := strings.Repeat("${A:-x}", 100_000)
	diamond := map[string]string{"a.env": "A=1", "b.env": "B=1", "c40.yaml": a, "c.yaml": "include: [c0.yaml]"}
	for i := range 40 {
		const twice = "include: [{path: c%d.yaml, env_file: a.env}, {path: c%[1]d.yaml, env_file: b.env}]"
		diamond[fmt.Sprintf("c%d.yaml", i)] = fmt.Sprintf(twice, i+1)
	}
	return map[string]largeInput{
		"30 dependent":   one(head+dependent(30), ""),
		"most dependent": one(head+dependent(1000), ""),
		"200 dependent":  one(head+dependent(200), ""),
		"a late cycle": one(head+dependent(100)+
			"  y: {image: a, depends_on: [s99, z]}\n  z: {image: a, depends_on: [y]}", "cycle: y -> z -> y"),
		"links": one(head+strings.ReplaceAll(dependent(100), "depends_on", "links"), ""),
		"too many": one(head+repeated(5000, func(i int) string {
			return fmt.Sprintf("  s%d: {image: a}\n", i)
		}), "more than 1000 services"),
		"extends 90":  one(chain(90), ""),
		"extends 999": one(chain(999), "a chain of more than 100 services"),
		"wide extends": one(a+"environment: ["+strings.ReplaceAll(variables(5000), "\n", ",")+"]\n"+repeated(999,
			func(i int) string { return fmt.Sprintf("  s%d: {extends: a}\n", i) }), tooMany),
		"defaults": one(a+"user: "+defaults, "more than 200 variables with a default"),
		"nested defaults": one(a+"user: "+strings.Repeat("${A:-", 100_000)+strings.Repeat("}", 100_000),
			"more than 200 variables with a default"),
		"default lines": one(a+"user: |\n"+strings.Repeat("     "+strings.Repeat("${A:-x}", 200)+"\n", 500), tooMany),
		"most defaults": one(a+"labels:\n"+repeated(14, func(i int) string {
			return fmt.Sprintf("      l%d: %s\n", i, strings.Repeat("${A:-x}", 200))
		}), ""),
		"host flags": one(a+"command: run"+strings.Repeat(" -h a x", 100_000), "more than 100 flags"),
		"long aliases": one("x-a: &a "+strings.Repeat("a:80 ", 20_000)+"\n"+
			a+"command: ["+strings.Repeat("*a,", 150)+"]", tooMany),
		"documents":  one(strings.Repeat("---\n"+a+"\n", 10_000), "more than"),
		"most ports": one(a+"ports: [1000-11000]", ""),
		"most values": one(head+repeated(1000, func(i int) string {
			return fmt.Sprintf("  s%d: {image: a, environment: [%s]}\n",
				i, strings.ReplaceAll(variables(21), "\n", ","))
		}), ""),
		"env defaults": {map[string]string{"c.yaml": a, ".env": "B=" + defaults},
			"more than 200 variables with a default"},
		"included env": {map[string]string{
			"c.yaml":   "include: [i/c.yaml]",
			"i/c.yaml": a,
			"i/.env":   "B=" + defaults,
		}, "more than 200 variables with a default"},
		"shared env": {map[string]string{
			"c.yaml": head + repeated(1000, func(i int) string {
				return fmt.Sprintf("  s%d: {image: a, env_file: e}\n", i)
			}),
			"e": variables(1000),
		}, tooMany},
		"most secrets": {map[string]string{
			"c.yaml": head + repeated(100, func(i int) string {
				return fmt.Sprintf("  s%d: {image: a, env_file: e}\n", i)
			}),
			"e": variables(200),
		}, ""},
		"include diamond": {diamond, "more than"},
	}
}

func (in largeInput) check(tb testing.TB) {
	tb.Helper()
	_, err := Import(tb.Context(), parseArgs("c.yaml"))
	if (err == nil) != (in.refusal == "") || !strings.Contains(fmt.Sprint(err), in.refusal) {
		tb.Fatalf("got %.300v; want %q", err, in.refusal)
	}
}

// Most of these are of a size at which a search of every path, or of every pair, would not end.
func TestLargeInputsAreImportedOrRefused(t *testing.T) {
	for name, in := range largeInputs() {
		if strings.HasPrefix(name, "most ") {
			continue // These show only how long an import can take.
		}
		t.Run(name, func(t *testing.T) {
			inFolder(t, in.files)
			in.check(t)
		})
	}
}

func BenchmarkLargeInputs(b *testing.B) {
	for name, in := range largeInputs() {
		b.Run(name, func(b *testing.B) {
			inFolder(b, in.files)
			for b.Loop() {
				in.check(b)
			}
		})
	}
}
