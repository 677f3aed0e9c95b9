<?php

declare(strict_types=1);

namespace Ptb;

use ReflectionClass;

/** Tells ptb what becomes of the batch's files, which it knows by their real paths. */
final class Account
{
    /** @var string the folder that ptb has made for this process */
    public $folder;
    /** @var string differs for each process of the pipeline */
    public $label;

    /** @var resource */
    private $events;
    /** @var int */
    private $process;
    /** @var list<string> */
    private $batch;
    /** @var list<string> all of the run's files */
    private $all;
    /** @var array<string, list<string>> the cases to run, for each file that isn't to run whole */
    private $only = [];
    /** @var array<string, true> the files with a case that depends on another file */
    private $dependent = [];
    /** @var array<string, true> the cases that depend on others */
    private $consumers = [];
    /** @var bool a retry of the failed and skipped cases would make up for all that has gone wrong */
    private $clean = true;
    /** @var array<string, float> the seconds so far of each file that PHPUnit is to run */
    private $seconds = [];
    /** @var array<string, true> */
    private $broken = [];
    /** @var array<string, true> */
    private $begun = [];
    /** @var string|null */
    private $inHand;
    /** @var int nanoseconds */
    private $since = 0;

    public function __construct(string $folder)
    {
        $start = json_decode(file_get_contents("$folder/start.json"), true);
        $this->folder = $folder;
        $this->label = $start['label'];
        $this->batch = array_values(array_filter(array_map('realpath', $start['files'])));
        $this->all = array_map('realpath', $start['all']);
        foreach ($start['only'] as $file => $cases) {
            $this->only[(string) realpath($file)] = $cases;
        }
        $this->events = fopen("$folder/events", 'we');
        $this->process = getmypid();
        touch("$folder/loaded"); // ptb refuses a command that never gets here
    }

    /** @return list<string> */
    public function batch(): array
    {
        return $this->batch;
    }

    /** @param list<string> $selected the files that a plain run would load */
    public function select(array $selected): void
    {
        foreach (array_unique(array_diff($selected, $this->all)) as $file) {
            $this->emit('unlisted', ['file' => $file]);
        }
        foreach (array_diff($this->batch, $selected) as $file) {
            $this->emit('ignored', ['file' => $file]);
        }
        $this->seconds = array_fill_keys(array_intersect($this->batch, $selected), 0.0);
        if (!$this->seconds) {
            echo "PHPUnit's configuration leaves out every file of this batch.\n";
            exit(0);
        }
    }

    public function isNarrowed(): bool
    {
        return $this->only !== [];
    }

    public function runsWhole(string $file): bool
    {
        return !isset($this->only[$file]);
    }

    /** A data set's name may not be UTF-8, so it is compared as ptb has heard it. */
    public function wants(string $file, string $case): bool
    {
        return in_array(json_decode(json_encode($case, JSON_INVALID_UTF8_SUBSTITUTE)), $this->only[$file], true);
    }

    /** PHPUnit skips such a case if a filter selects it alone. */
    public function dependsOnOthers(string $case): void
    {
        $this->consumers[$case] = true;
    }

    /** A retry has only the files in which cases failed. It might lack such a file's producers, or this file if a producer failed. */
    public function dependsOnAnotherFile(string $file): void
    {
        $this->dependent[$file] = true;
    }

    /** Counts the time from now on for a file, or with null for none. */
    public function turnTo(?string $file): void
    {
        $now = \hrtime(true);
        $this->addTime($this->inHand, ($now - $this->since) / 1e9);
        $this->inHand = $file;
        $this->since = $now;
    }

    public function addTime(?string $file, float $seconds): void
    {
        if (isset($this->seconds[$file ?? ''])) {
            $this->seconds[$file] += $seconds;
        }
    }

    public function begin(string $file, string $case = ''): void
    {
        $this->turnTo($file);
        $this->emit('began', ['file' => $file, 'case' => $case]);
    }

    /** @param 'passed'|'failed'|'skipped' $outcome */
    public function end(string $outcome, string $file, string $case, string $message = ''): void
    {
        $this->begun[$file] = true;
        $this->clean = $this->clean && ($outcome === 'passed' || !isset($this->dependent[$file]));
        $this->emit($outcome, ['file' => $file, 'case' => $case, 'text' => $message, 'dependent' => isset($this->consumers[$case])]);
    }

    /** ptb keeps only the start of a message, so a long description is shortened to leave room for its place. */
    public static function message(string $description, string $trace): string
    {
        return rtrim(substr($description, 0, 1500)) . "\n" . trim($trace);
    }

    /** PHPUnit skips a case whose dependency hasn't passed in this process, and stays green. */
    public function checkSkip(string $case, string $message): void
    {
        if (!preg_match('/^This test depends on "([^":]+)[^"]*" (to pass|which does not exist)/', $message, $match)) {
            return;
        }
        if (!isset($this->seconds[self::fileOf($match[1])])) {
            $this->emit('failure', ['text' => "$case didn't run, since it depends on $match[1], which isn't in its batch; "
                . 'move the two into one class, or leave their files out with --exclude and run them in a job of their own']);
        }
    }

    /** Notes a failure outside any case. */
    public function breakFile(string $file): void
    {
        $this->broken[$file] = $this->begun[$file] = true;
    }

    /** Accounts for the files only now, since PHPUnit writes its failures and reports at the very end. */
    public function finish(bool $halted): void
    {
        $this->turnTo(null);
        foreach ($halted ? array_intersect_key($this->seconds, $this->begun) : $this->seconds as $file => $seconds) {
            $kind = isset($this->broken[$file]) ? 'broken' : 'finished';
            $this->emit($kind, ['file' => $file, 'seconds' => $seconds, 'untimed' => $halted]);
        }
        if ($halted) {
            $this->emit('halted', ['text' => "one of PHPUnit's --stop-on options"]);
        }
    }

    /** Says that nothing but cases has failed, unless one of the job's own shutdown functions exits or throws first. */
    public function sayCleanAtExit(): void
    {
        register_shutdown_function(function (): void {
            if ($this->clean && !$this->broken && !((error_get_last()['type'] ?? 0) & E_ERROR)) {
                $this->emit('clean', []);
            }
        });
    }

    public function report(string $path): void
    {
        if (strpos($path, '://') === false) {
            $this->emit('report', ['file' => $path[0] === '/' ? $path : getcwd() . "/$path"]);
        }
    }

    public function refuse(string $text): void
    {
        $this->emit('refused', ['text' => $text]);
        exit(2);
    }

    /** Returns '' for a name that is no class. */
    public static function fileOf(string $class): string
    {
        return class_exists($class) ? (string) (new ReflectionClass($class))->getFileName() : '';
    }

    /** @param array<string, string|float|bool> $fields */
    private function emit(string $kind, array $fields): void
    {
        if (getmypid() === $this->process) { // a test may have forked
            fwrite($this->events, json_encode(['event' => $kind] + $fields, JSON_INVALID_UTF8_SUBSTITUTE) . "\n");
        }
    }
}
