package cell

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// The server redacts a secret's present value. Only the cell knows the one that an instance was started with.

// givenSecrets picks an instance's own from the secrets that the server has sent.
func givenSecrets(d desiredState) map[string][]byte {
	given := map[string][]byte{}
	for _, name := range d.spec.Secrets() {
		given[name] = d.secrets[name]
	}
	return given
}

// startedWith lists the secrets of an instance. If its keeper has not kept them, the variables that hold them must do.
func startedWith(kept map[string][]byte, state savedState) []*model.Secret {
	if len(kept) > 0 {
		state.SecretNames = nil
	}
	return secretsOf(kept, state)
}

// secretsOf lists secrets, and the variables of a saved state that have secrets in them. Those may have older values.
func secretsOf(values map[string][]byte, state savedState) (secrets []*model.Secret) {
	for name, value := range values {
		secrets = append(secrets, &model.Secret{Name: name, Value: value})
	}
	for name, value := range process.EnvMap(state.secretsIn(state.Setting.Env)) {
		secrets = append(secrets, &model.Secret{Name: name, Value: []byte(value)})
	}
	return secrets
}

// redact takes secrets out of what an instance, its probe or its hook has printed.
func redact(report *apiv1.InstanceReport, secrets []*model.Secret) *apiv1.InstanceReport {
	if len(secrets) == 0 {
		return report
	}
	report = proto.CloneOf(report) // Its lines may be shared.
	redactor := model.Redactor(secrets)
	report.Reason = redactor(report.GetReason())
	report.About = redactor(report.GetAbout())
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
