package manifest

import (
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

func (d *document) tls(v value) *model.Tls {
	const example = "{cert: SECRET, key: SECRET}"
	if v.shape == scalar {
		if text := d.text(v); !strings.EqualFold(text, "auto") {
			d.fail(v, "unknown value "+model.Quote(text), "write auto or "+example+", or leave it out for plain HTTP")
			return nil
		}
		return &model.Tls{Auto: true}
	}
	t, problems := new(model.Tls), len(d.problems)
	d.object(v, example, fields{
		"cert": func(v value) { t.Cert = d.secretName(v) },
		"key":  func(v value) { t.Key = d.secretName(v) },
	})
	if len(d.problems) > problems {
		return nil
	}
	return t
}

// secretName does not quote what is not a name, since that may be the key itself.
func (d *document) secretName(v value) string {
	name := d.text(v)
	if v.shape == scalar && model.ValidateSecretName(name) != nil {
		d.fail(v, "this is not a secret's name",
			"store the PEM file with `belay secret set NAME < FILE`, and write only NAME here")
	}
	return name
}

func (w *writer) tls(t *model.Tls) {
	if t.GetAuto() {
		w.line("tls: auto")
		return
	}
	w.section("tls", func(w *writer) {
		w.text("cert", t.GetCert())
		w.text("key", t.GetKey())
	})
}
