package cli

import (
	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/kinds/kube"
)

type conditionJSON struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// conditions says how an app is in the terms of the operator whose manifest it came from, if any.
func conditions(status *apiv1.GetStatusResponse) []conditionJSON {
	app, stateful := status.GetApp(), status.GetStateful()
	var all []kube.Condition
	if kind := kinds.All.Find(app.GetKind()); kind.Conditions != nil {
		all = kind.Conditions(kube.Status{
			Spec:    stateful.GetSpec(),
			Wanted:  app.GetInstances(),
			Ready:   app.GetReady(),
			Paused:  app.GetPaused(),
			Done:    stateful.GetSettled() && len(stateful.GetOwedHooks()) == 0,
			Failing: stateful.GetFailing(),
		})
	}
	return mapSlice(all, func(c kube.Condition) conditionJSON { return conditionJSON(c) })
}

func conditionLines(status *apiv1.GetStatusResponse) []screen.Line {
	return statusField("Conditions", "", mapSlice(conditions(status), func(c conditionJSON) screen.Line {
		style := screen.Yellow
		if c.Status == "True" {
			style = screen.Green
		}
		line := screen.Line{
			plainf("%-18s", c.Type), style.Textf("%-9s", c.Status), plain(c.Reason),
		}
		if c.Message != "" {
			line = append(line, plain(": "+c.Message))
		}
		return line
	})...)
}
