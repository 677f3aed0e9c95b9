<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="4" failures="0" errors="0" time="0.720767808">
    <testsuite name="src/a.test.mjs" timestamp="2026-12-26T07:06:14.992Z" hostname="runner-host" tests="3" failures="0" errors="0" skipped="0" time="0.512839075">
        <testcase classname="src/a.test.mjs" name="naps 1" time="0.501745339">
        </testcase>
        <testcase classname="src/a.test.mjs" name="naps 2" time="0.501993719">
        </testcase>
        <testcase classname="src/a.test.mjs" name="naps 3" time="0.502083993">
        </testcase>
    </testsuite>
    <testsuite name="pkg/src/a.test.mjs" timestamp="2026-12-26T07:06:15.008Z" hostname="runner-host" tests="1" failures="0" errors="0" skipped="0" time="0.207928733">
        <testcase classname="pkg/src/a.test.mjs" name="naps" time="0.203598625">
        </testcase>
    </testsuite>
</testsuites>
