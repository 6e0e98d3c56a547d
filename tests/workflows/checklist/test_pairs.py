def test_class_mapping_tests_a_rule_with_flaws_that_name_none(project, run_checklist):
    project.write_rules("1a")
    project.add_pair("1a")
    key_path = project.root / "answer_keys" / "f1a.toml"
    key_path.write_text(key_path.read_text("utf-8").replace('rule = "1a"\n', ""), "utf-8")
    assert run_checklist()["statuses"] == {"1a": "untested"}

    project.write_settings('[checklist.rules]\nresource-leak = "1a"')
    assert run_checklist()["statuses"] == {"1a": "works"}
