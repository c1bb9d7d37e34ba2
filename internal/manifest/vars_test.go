package manifest

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay-run/belay/internal/core/model"
)

func TestVariablesWorkInAnyField(t *testing.T) {
	vars := map[string]string{"n": "3", "stage": "test", "key": "A"}
	got := mustLoad(t, `
name: web-${var.stage}
instances: ${var.n}
command: [server, ${var.n}, --stage=${var.stage}]  # ${var.unknown}
routes: [web.${var.stage}]
ready: {every: ${var.n}s}
env: {${var.key}: b}
`, vars)
	wantEqual(t, got, mustLoad(t, `
name: web-test
instances: 3
command: [server, 3, --stage=test]
routes: [web.test]
ready: {every: 3s}
env: {A: b}
`, nil))
	wantProblem(t, minimal+"env:\n  A: a\n  ${var.key}: b\n", vars, "stdin:5: env.A: it is already set on line 4")
}

func TestVariablesChooseASecret(t *testing.T) {
	const file = minimal + "env:\n  A: x${secret.db-${var.stage}}y\n"
	spec := mustLoad(t, file, map[string]string{"stage": "test"}).Spec
	wantEqual(t, spec.Env["A"], "x${secret.db-test}y")
	wantProblem(t, file, map[string]string{"stage": "a}${secret.b"},
		`stdin:4: env.A: "db-a}${secret.b" is not a valid secret name`)
}

func TestAVariableThatNoFileUsesGivesAWarning(t *testing.T) {
	const file = minimal + "env:\n  A: ${var.plain} ${secret.${var.nested}} $${var.escaped}\n"
	bundle, err := Load([]string{"-"}, strings.NewReader(file), map[string]string{
		"plain":   "a",
		"nested":  "b",
		"escaped": "c",
	})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, strings.Join(bundle.Warnings, "\n"),
		`--var "escaped": no file uses it; leave it out, or write "${var.escaped}" where its value belongs`)
}

func TestEscapesAreUndoneOnce(t *testing.T) {
	const written = "$${PORT} ${PORT} $${var.a} $${secret.a} ${HOME}"
	spec := mustLoad(t, "name: web\ncommand: "+written+"\nenv:\n  A: "+written, nil).Spec
	wantEqual(t, spec.Command.Shell, "${PORT} ${PORT} ${var.a} ${secret.a} ${HOME}")
	wantEqual(t, model.Expand(spec.Env["A"], map[string]string{"PORT": "80"}),
		"${PORT} 80 ${var.a} ${secret.a} ${HOME}")
}

func TestVariableCannotEscapeAReference(t *testing.T) {
	wantProblem(t, minimal+"env:\n  A: ${var.a}${PORT}\n", map[string]string{"a": "5$"},
		"stdin:4: env.A: a variable leaves a $")
}

// awkwardText draws text that is thick with what YAML and Expand give a meaning to.
func awkwardText() *rapid.Generator[string] {
	parts := rapid.SampledFrom([]string{
		"$", "{", "}", "${PORT}", "$${", "${var.a}", "${secret.a}", "PORT", "a", "é", "1", "null", "~", "<<",
		" ", "\t", "\n", "\n", "\r", ": ", ":", " #", "-", "---", "...", ",", "[", "]", `"`, "'", `\`, "|",
		"*", "&", "!",
		"\x1b", "\u0085", "\u00a0", "\u2028", "\uFEFF", "“", "\U000F0000", `\U000F0001`, "%YAML 1.2",
	})
	return rapid.Map(rapid.SliceOfN(parts, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
}

func TestVariablesStayText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := awkwardText().Draw(t, "a"), awkwardText().Draw(t, "b")
		const written = "${var.a}${var.b}/${PORT}"
		apps, err := loadText("name: web\ncommand: [x, "+written+"]\nenv: {A: "+written+
			"}\nfiles:\n  a:\n    content: "+written+
			"\nready:\n  command: x ${var.a}", map[string]string{"a": a, "b": b})
		if err != nil {
			t.Fatal(err)
		}
		spec := apps[0].Spec
		for _, stored := range []string{spec.Command.Args[1], spec.Env["A"], spec.Files["a"].Content} {
			if got := model.Expand(stored, map[string]string{"PORT": "80"}); got != a+b+"/80" {
				t.Fatalf("%q expands to %q", stored, got)
			}
		}
		if got := spec.Ready.GetCommand().Shell; got != "x "+a {
			t.Fatalf("the line for sh is %q", got)
		}
	})
}
