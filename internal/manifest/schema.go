package manifest

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// Schema returns the JSON Schema of one document, for editors. It takes all that Load takes. What it refuses is
// less: it knows nothing of other documents, and little of how fields bear on each other.
func Schema() []byte {
	text, err := json.MarshalIndent(documentSchema(), "", "  ")
	if err != nil {
		panic(err) // It has only maps, lists and plain values.
	}
	return append(text, '\n')
}

func refSchema(kind string) *schema { return &schema{Ref: "#/definitions/" + kind} }

func documentSchema() *schema {
	definitions := kubeSchemas()
	definitions["App"], definitions["StatefulApp"] = appSchema(), statefulSchema()
	names := slices.Sorted(maps.Keys(definitions))
	has := func(kind *schema) *schema { return (&schema{Properties: properties{"kind": kind}}).needs("kind") }
	variable := func() *schema { return &schema{Type: []string{"string"}, Pattern: holdsVariable} }

	// With a chain of conditions, unlike a choice among all, an editor reports only what is wrong for one kind.
	byKind := &schema{
		If:   has(variable()),
		Then: &schema{AnyOf: []*schema{refSchema("App"), refSchema("StatefulApp")}},
		Else: refSchema("App"),
	}
	for _, name := range slices.Backward(names) {
		if name != "App" {
			byKind = &schema{If: has(&schema{Enum: []string{name}}), Then: refSchema(name), Else: byKind}
		}
	}
	kind := &schema{AnyOf: []*schema{{Enum: names}, variable(), {Type: []string{"null"}}}}
	return &schema{
		Draft: "http://json-schema.org/draft-07/schema#", Title: "belay manifest", Type: []string{"object", "null"},
		Properties: properties{"kind": usually("App", kind.about("What the document describes."))},
		If:         &schema{Type: []string{"object"}}, Then: byKind, Definitions: definitions,
	}
}

// usualSpec has the default of every setting.
func usualSpec() *model.Spec {
	return model.WithDefaults(&model.Spec{
		Live:    &model.Probe{},
		Release: &model.Command{},
		Jobs:    map[string]*model.Job{"": {}},
	})
}

func appSchema() *schema {
	known := appProperties(properties{})
	known["strategy"] = usually(word(strategies, usualSpec().Strategy, 0), choiceSchema(strategies).about(
		"With handover, an instance serves until its replacement is ready. "+
			"With recreate, it exits before that starts."))
	known["surge"] = integerSchema(1, model.MaxInstances).
		about("How many slots are replaced at a time. The default is a quarter of the instances, rounded up.")
	return runnable(known).about("An app whose instances are all alike, and keep no data.")
}

// runnable is for a document that needs a name, and a command unless it has an image.
func runnable(known properties) *schema {
	s := objectSchema(known).needs("name")
	s.AnyOf = []*schema{{Required: []string{"command"}}, {Required: []string{"image"}}}
	return s
}

// appProperties describes what both kinds have. File has those of a file's fields that only one has.
func appProperties(file properties) properties {
	usual := usualSpec()
	file["content"] = textSchema().
		about("The file's text. It may hold ${PORT} and the other variables, ${secret.NAME} and ${app.NAME}.")
	env := entriesSchema(textSchema()).about("Environment variables. A value may hold ${PORT} and the other " +
		"variables, ${secret.NAME} and ${app.NAME}.")
	env.Names = formSchema(`[A-Za-z_][A-Za-z0-9_.-]*`,
		"Use letters, digits, underscores, dots and hyphens, and start with a letter or an underscore.")
	version := numberSchema(`1|1\.0`, "Write 1, which is the format's version and not the app's.")
	version.Minimum, version.Maximum = new(1), new(1)

	return properties{
		"kind":    {},
		"version": usually[int32](1, version.about("The version of this format.")),
		"name":    nameSchema().about("The app's name."),
		"instances": instancesSchema().
			about("How many to run. Left out, it is 1 for a new app, and unchanged for an existing one."),
		"command": commandSchema("What an instance runs. It listens on $PORT. " +
			"In a container it takes the place of the image's CMD."),
		"dir": textSchema().about("The working folder, on the cell or in the image. " +
			"A relative path starts at this file's folder, " +
			"which is also the default if the command starts with ./ or ../. " +
			"Otherwise that is an empty scratch folder."),
		"source": textSchema().
			about("In place of dir: a folder on this machine, which apply uploads and each instance gets a copy of."),
		"user": textSchema().
			about("The user to run as, with an optional :group. The default is the cell's default user, " +
				"or the image's."),
		"env": env,
		"files": entriesSchema(objectSchema(file).needs("content")).
			about("Files that are written for each instance, by their path under $BELAY_FILES."),
		"extra_ports": itemsSchema(portSchema()).about("Names of ports beside $PORT, each of which becomes " +
			"$PORT_NAME. In a container, admin:9001 fixes the number."),

		"image": textSchema().
			about("An image to run in a container, named as Docker takes it. A revision keeps its digest."),
		"port": integerSchema(1,
			65535).about("The port that it listens on in the container. The default is the image's only exposed port."),
		"entrypoint": commandSchema("It replaces the image's ENTRYPOINT, and drops its CMD; [] is none."),
		"pull_secret": textSchema().
			about("The secret with the registry's credentials: USER:PASSWORD, or a Docker config.json."),
		"scratch": itemsSchema(textSchema()).
			about("Those of the image's VOLUMEs whose contents may be lost with an instance."),
		"shm_size": sizeSchema().about("The size of the container's /dev/shm. The default is 64M."),

		"routes": itemsSchema(routeSchema()).
			about("The traffic that goes to this app, as in example.com, example.com/api, " +
				"*.example.com or tcp://:5000."),
		"tls": (&schema{AnyOf: append(wordSchema("auto").AnyOf, objectSchema(properties{
			"cert": textSchema().about("The name of the secret that holds the chain, as PEM."),
			"key":  textSchema().about("The name of the secret that holds its key, as PEM."),
		}).needs("cert", "key"))}).about("Serves the routes' hosts over HTTPS: auto orders certificates from a CA, " +
			"and {cert, key} takes them from secrets."),
		"protocol": usually(word(protocols, usual.Protocol, 0),
			choiceSchema(protocols).about("What routers speak to the app. h2c is HTTP/2 without TLS, "+
				"which gRPC calls use either way.")),

		"ready": probeSchema(usual.Ready).
			about("When an instance takes traffic. With no check, that is once it accepts a connection, " +
				"or after 2 seconds if nothing leads to its port."),
		"live": probeSchema(usual.Live).
			about("When an instance that has been ready counts as crashed, although it still runs."),

		"memory": sizeSchema().
			about("Reserved on the cell for each instance when it is placed. It is not a limit."),
		"memory_limit": sizeSchema().about("An instance that needs more is killed."),
		"tags": itemsSchema(formSchema(`[A-Za-z0-9][A-Za-z0-9._:/=+-]*`,
			"Use letters, digits and any of ._:/=+- and start with a letter or a digit.")).
			about("The app runs only on cells with all of these tags."),

		"release": commandSchema("It runs once before a new revision starts, " +
			"and stops the deploy if it fails."),
		"release_timeout": timeoutSchema(usual.ReleaseTimeout,
			"After this long the release is stopped, and has failed."),
		"jobs": entriesSchema(objectSchema(properties{
			"schedule": textSchema().about(`When it runs, as for cron and in UTC: "0 3 * * *" is each night at three.`),
			"command":  commandSchema("What it runs, with the app's folder, user and environment."),
			"timeout":  timeoutSchema(usual.Jobs[""].Timeout, "After this long a run is stopped, and has failed."),
		}).needs("schedule", "command")).about("Commands that run on a schedule, by name."),

		"start_timeout": timeoutSchema(usual.StartTimeout, "How long a new instance has to become ready."),
		"drain_timeout": timeoutSchema(usual.DrainTimeout,
			"How long an instance that has left its routes has to finish its requests."),
		"stop_timeout": timeoutSchema(usual.StopTimeout, "The time from the stop signal to SIGKILL."),
		"stop_signal": textSchema().
			about("The signal that asks it to stop, as in SIGINT. The default is the image's, or SIGTERM."),
		"on_crash": objectSchema(properties{
			"immediate": usually(usual.OnCrash.GetImmediate(),
				integerSchema(0, model.MaxFailures).about("How many crashes are replaced at once.")),
			"backoff": timeoutSchema(usual.OnCrash.Backoff,
				"The first wait after those. It doubles with each further crash."),
			"max_backoff": timeoutSchema(usual.OnCrash.MaxBackoff, "The longest wait."),
		}).about("How soon a crashed instance is replaced."),
	}
}

func probeSchema(usual *model.Probe) *schema {
	return objectSchema(properties{
		"http": formSchema(`/.*`,
			"Start the path with a slash.").
			about("A path to GET on $PORT. It passes on a status from 200 to 399, " +
				"after any redirects to the same host."),
		"host":    textSchema().about("The Host of an http check. The default is that of one of the app's routes."),
		"headers": entriesSchema(textSchema()).about("Further headers of an http check."),
		"tcp":     booleanSchema().about("With true, it passes if $PORT accepts a connection."),
		"command": commandSchema("It passes if this exits 0."),
		"every":   timeoutSchema(usual.Every, "The time between checks."),
		"timeout": timeoutSchema(usual.Timeout, "How long one check may take."),
		"failures": usually(usual.Failures,
			integerSchema(1, model.MaxFailures).about("How many checks in a row must fail.")),
	})
}

func statefulSchema() *schema {
	usual := model.WithDefaults(&model.Spec{Stateful: &model.Stateful{Hooks: map[string]*model.Hook{"": {}}}}).Stateful
	known := appProperties(properties{
		"on_change": usually(model.OnChangeRestart,
			textSchema().about("The hook that applies a change to this file, or restart.")),
	})
	known["instances"].Maximum = new(model.MaxMembers)
	maps.Copy(known, properties{
		"volume": textSchema().about("Where a container has its volume. A process uses $BELAY_VOLUME."),
		"volume_policy": usually(word(volumePolicies, usual.RemoveVolumes, true), choiceSchema(volumePolicies).about(
			"With remove, a volume goes with its member, on a delete or a scale-down to more than zero.")),
		"expose_members": domainSchema().
			about("A domain. Member i is then APP-i.DOMAIN, to its peers and on the routers."),
		"member_routes": itemsSchema(domainSchema()).
			about("The domains under which routers serve member i as APP-i.DOMAIN, " +
				"in place of that of expose_members."),
		"hooks": entriesSchema(objectSchema(properties{
			"command": commandSchema("What it runs, on a member. It may run more than once."),
			"run_on": usually(word(runOns, usual.Hooks[""].RunOn, 0),
				choiceSchema(runOns).about("On each member in turn, or on one for all.")),
			"after": choiceSchema(occasions).
				about("What it follows. It is required unless a file names the hook in on_change."),
			"timeout": timeoutSchema(usual.Hooks[""].Timeout, "After this long it is killed, and has failed."),
		}).needs("command")).about("Commands that change the running app, by name. They run only while it is settled."),
		"stop_order": commandSchema("It prints the indices that may restart now, of those in $BELAY_DUE."),
		"may_stop":   commandSchema("It runs on the member that is to stop, which still serves, until it exits 0."),
		"before_remove": commandSchema("It runs on a member that a scale-down removes, once that is unrouted, " +
			"until it exits 0."),
		"before_stop": commandSchema("It runs on a member just before its SIGTERM, until it exits 0."),
		"guard_timeout": timeoutSchema(usual.GuardTimeout,
			"How long one run of stop_order, may_stop, before_remove or before_stop may take."),
	})
	return runnable(known).about("An app whose members have lasting names and volumes, and restart in turn.")
}
