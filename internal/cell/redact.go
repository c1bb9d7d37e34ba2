package cell

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/core/model"
)

// The server redacts a secret's present value. Only the cell knows the one that an instance was started with.

// givenSecrets picks an instance's own from the secrets of an order.
func givenSecrets(o order) map[string][]byte {
	given := map[string][]byte{}
	for _, name := range o.spec.Secrets() {
		given[name] = o.secrets[name]
	}
	return given
}

// startedWith lists the secrets of an instance. If its keeper has not kept them, the variables that hold them must do.
func startedWith(record keeper.Record, n note) []*model.Secret {
	if len(record.Secrets) > 0 {
		return secretsOf(order{secrets: record.Secrets}, note{})
	}
	return secretsOf(order{}, n)
}

// redact takes secrets out of what an instance, its probe or its hook has printed.
func redact(report *apiv1.InstanceReport, secrets []*model.Secret) *apiv1.InstanceReport {
	if len(secrets) == 0 {
		return report
	}
	report = proto.CloneOf(report) // Its lines may be shared.
	redactor := model.Redactor(secrets)
	report.Reason, report.About = redactor(report.GetReason()), redactor(report.GetAbout())
	if attempt := report.GetAttempt(); attempt != nil {
		attempt.Stdout = redactor(attempt.GetStdout())
	}
	for _, lines := range [][]string{report.GetOutput(), report.GetAttempt().GetOutput()} {
		for i, line := range lines {
			lines[i] = redactor(line)
		}
	}
	return report
}
