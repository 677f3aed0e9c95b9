<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="5" skipped="0" failures="0" errors="0" time="1.125682" timestamp="2026-12-26T07:05:55+00:00" hostname="runner-host">
<properties>
<property name="seed" value="31207"/>
</properties>
<testcase classname="spec.a_spec" name="A one" file="./spec/a_spec.rb" time="0.100806"></testcase>
<testcase classname="spec.a_spec" name="A audits" file="./spec/a_spec.rb" time="0.301033"></testcase>
<testcase classname="spec.a_spec" name="A behaves like auditable audits" file="./spec/a_spec.rb" time="0.304369"></testcase>
<testcase classname="spec.b_spec" name="B prices" file="./spec/b_spec.rb" time="0.203392"></testcase>
<testcase classname="spec.b_spec" name="B behaves like priced prices" file="./spec/b_spec.rb" time="0.203836"></testcase>
</testsuite>
