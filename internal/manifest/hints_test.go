package manifest

import "testing"

func TestAMessageNamesTheCauseAndTheWayOut(t *testing.T) {
	const aliasAcrossDocuments = "env: &e {A: b}\n---\nname: b\ncommand: b\nenv: *e"
	for text, want := range map[string]string{
		minimal + "disk: 1G":                    "disk: unknown field; belay neither reserves nor limits disk space",
		minimal + "cpu: 2":                      "cpu: unknown field; belay neither reserves nor limits CPU",
		minimal + "resources: {}":               "resources: unknown field; write memory to reserve",
		minimal + "ports: [80]":                 "ports: unknown field; write routes to publish",
		minimal + aliasAcrossDocuments:          `stdin:7: the anchor "e" on line 3 belongs to an earlier document`,
		minimal + "env: *e\nready: &e {}":       "this one has no anchor",
		"# syntax=a\nFROM python:3\nRUN a":      "this is a Dockerfile; belay builds no images",
		minimal + "user: !a!b c":                "undefined tag handle",
		"{\n\t\"name\": @a\n}":                  "a value cannot start with this character",
		"TOKEN=a\n":                             "this is an env file",
		"applications:\n- name: a\n":            "this is a Cloud Foundry manifest",
		"apiVersion: apps/v1\nkind: Deployment": "write its container as a manifest",
	} {
		wantProblem(t, text, nil, want)
	}
}
