<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="5" failures="0" errors="0" time="0.56">
  <testsuite name="A" errors="0" failures="0" skipped="3" timestamp="2026-12-26T07:07:38" time="0.178" tests="3">
    <testcase classname="A naps 1" name="A naps 1" time="0" file="js/a.test.js">
      <skipped/>
    </testcase>
    <testcase classname="A naps 2" name="A naps 2" time="0" file="js/a.test.js">
      <skipped/>
    </testcase>
    <testcase classname="A naps 3" name="A naps 3" time="0" file="js/a.test.js">
      <skipped/>
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="2" timestamp="2026-12-26T07:07:38" time="0.119" tests="2">
    <testcase classname=" shared" name=" shared" time="0" file="js/b.test.js">
      <skipped/>
    </testcase>
    <testcase classname=" own" name=" own" time="0" file="js/b.test.js">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>