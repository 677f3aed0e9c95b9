<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="5" failures="0" errors="0" time="3.818">
  <testsuite name="A" errors="0" failures="0" skipped="0" timestamp="2026-12-26T07:07:34" time="2.271" tests="3">
    <testcase classname="A naps 1" name="A naps 1" time="0.532" file="js/a.test.js">
    </testcase>
    <testcase classname="A naps 2" name="A naps 2" time="0.554" file="js/a.test.js">
    </testcase>
    <testcase classname="A naps 3" name="A naps 3" time="0.554" file="js/a.test.js">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T07:07:36" time="0.702" tests="2">
    <testcase classname=" shared" name=" shared" time="0.214" file="js/b.test.js">
    </testcase>
    <testcase classname=" own" name=" own" time="0.001" file="js/b.test.js">
    </testcase>
  </testsuite>
</testsuites>