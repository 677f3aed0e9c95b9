<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="Shop\EmptyTest" file="/builds/acme/shop/php/EmptyTest.php" tests="1" assertions="0" errors="0" warnings="1" failures="0" skipped="0" time="0.001401">
    <testcase name="Warning" assertions="0" time="0.001401">
      <warning type="PHPUnit\Framework\Warning">Warning
No tests found in class "Shop\EmptyTest".</warning>
    </testcase>
  </testsuite>
</testsuites>
